"""The README's picture: a captured screen of the real Claude Code. The models and their figures are scripted."""

import io
import re

from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from rig import host, plans, wires
from rig.home import PROJECT, Home, toolbox, until
from rig.models import Models
from rig.replies import Call, Hang, Shell, Write
from rig.tfx import CALCULATOR, CHECK, TFX, fix

PICTURE = PROJECT / "docs/images/hud.svg"
COLUMNS = 92
REQUEST = "Have Codex fix the failing test"
COMMAND = {
    "command": f"tfx auto 'fix the failing test' --check '{CHECK}'",
    "description": "Codex: fix the failing test",
}
HALF_RIGHT = "def add(a, b):\n    return a * b\n"
PALETTE = ("1a1b26", "f7768e", "5faf87", "ffd700", "7aa2f7", "bb9af7", "7dcfff", "d5d9ec")
FONTS = "ui-monospace, SFMono-Regular, Menlo, Consolas, DejaVu Sans Mono, monospace"
COMMON_GLYPHS = str.maketrans("⎿⏸", "└‖")  # Few fonts have the first two.


def capture() -> str:
    wires.INPUT_TOKENS = 240_000  # A session well under way, so that context and cost show something.
    with toolbox() as tools, Models() as models, Home(tools, models.url) as home:
        plans.subscribe(home, models)
        home.commit(CALCULATOR)
        home.run(TFX, "setup", "--mods", "--yes").check_returncode()
        models.claude.answers(Call("Bash", COMMAND))
        # Its first attempt fails the check, and its second is under way.
        models.codex.answers(Write(str(home.repo / "calc.py"), HALF_RIGHT), "Fixed.", fix(home), Shell(CHECK), Hang())

        tui = host.open_tui(home, "--allowedTools", "Bash(tfx auto:*)", columns=COLUMNS, lines=40)
        tui.type(REQUEST)
        tui.shows("x 5h")
        until(lambda: re.search(r"attempt 2.*running", tui.screen()))
        until(lambda: "/effort" not in (screen := tui.screen()) and "tmux" not in screen)  # Passing hints.
        return str(tui.screen(colours=True))


def draw(screen: str) -> str:
    """From the request down, since the banner above it names a folder, and with each gap cut to one line."""
    lines = list(Text.from_ansi(screen.translate(COMMON_GLYPHS)).split())
    lines = lines[next(index for index, line in enumerate(lines) if REQUEST in line.plain) :]
    console = Console(record=True, width=COLUMNS, file=io.StringIO())
    console.line()
    for line, following in zip(lines, [*lines[1:], Text()], strict=True):
        if line.plain.strip() or following.plain.strip():
            console.print(line, no_wrap=True, overflow="crop")
    colours = [(red, green, blue) for red, green, blue in map(bytes.fromhex, PALETTE)]
    svg = console.export_svg(title="Claude Code", theme=TerminalTheme(colours[0], colours[-1], colours), unique_id="t")
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL).replace("Fira Code, monospace", FONTS)
    return re.sub(r"\s*\n", "\n", svg).replace("<svg ", '<svg xml:space="preserve" ', 1)


if __name__ == "__main__":
    picture = draw(capture())
    PICTURE.parent.mkdir(exist_ok=True)
    PICTURE.write_text(picture, encoding="utf-8")

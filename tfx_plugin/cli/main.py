"""The entry point: finds the command, and turns every failure into a message with a next step."""

import gc
import importlib
import os
import sys
from typing import NoReturn

import click

from tfx_plugin import __version__
from tfx_plugin.cli.output import print_error
from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse, TfxError

# Each command's module, which is imported only when needed. `tfx --help` lists them in this order.
COMMANDS = {
    "auto": "auto",
    "route": "auto",
    "qa": "mending",
    "multi": "multi",
    "consensus": "consensus",
    "review": "review",
    "findings": "findings",
    "plan": "advice",
    "analyze": "advice",
    "debate": "advice",
    "panel": "advice",
    "research": "research",
    "deslop": "mending",
    "refine": "refine",
    "loop": "loop",
    "tx": "tx",
    "live": "live",
    "remote": "remote",
    "wt": "wt",
    "reply": "sequels",
    "resume": "sequels",
    "merge": "sequels",
    "status": "runs",
    "wait": "runs",
    "result": "runs",
    "logs": "runs",
    "diff": "runs",
    "cancel": "runs",
    "undo": "runs",
    "gc": "runs",
    "approve": "project",
    "index": "index",
    "forge": "forge",
    "hub": "hub",
    "fleet": "fleet",
    "usage": "usage",
    "hud": "usage",
    "setup": "setup",
    "doctor": "doctor",
    "profile": "profile",
    "mcp": "mcp",
    "list": "skills",
    "update": "setup",
    "uninstall": "setup",
    "ship": "ship",
    "completion": "about",
    "version": "about",
    "route-sh": "route_sh",
}
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"{__package__}.{COMMANDS[cmd_name]}")
        commands = (value for value in vars(module).values() if isinstance(value, click.Command))
        return next(command for command in commands if command.name == cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="triflux %(version)s")
def tfx() -> None:
    """Hand coding work to Codex, Claude Code, Gemini or Antigravity, and prove what comes back.

    \b
    Start with:  tfx auto "fix the failing test" --check "pytest -q"
    """


def main() -> NoReturn:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # Or the next file to be opened would take the closed stream's number.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if system.IS_WINDOWS:
        os.environ["NoDefaultCurrentDirectoryInExePath"] = "1"  # noqa: SIM112 (or a repository could bring its own git)
    try:
        # On Windows click would expand *, ~ and %NAME% in a task's words.
        sys.exit(tfx.main(prog_name="tfx", standalone_mode=False, windows_expand_args=False))
    except click.exceptions.NoArgsIsHelpError as bare:
        click.echo(bare.message)
        sys.exit(Misuse.exit_code)
    except click.UsageError as misuse:
        command = misuse.ctx.command_path if misuse.ctx else "tfx"
        _fail(Misuse(misuse.format_message(), fix=f"see `{command} --help`"))
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except TfxError as error:
        _fail(error)
    except OSError as refusal:
        _fail(TfxError(str(refusal), fix="check that the path exists and is yours, and that its disk has room"))
    except Exception as bug:
        _fail(TfxError(f"a bug in triflux: {bug!r}", fix=f"please report it, with {_log_traceback()}"))
    finally:
        gc.freeze()  # Python's last collection would otherwise take a tenth of a short command's time.


def _fail(error: TfxError) -> NoReturn:
    try:
        print_error(error, as_json="--json" in sys.argv)
    except OSError:
        print_error(error, as_json=False)
    sys.exit(error.exit_code)


def _log_traceback() -> str:
    import traceback

    path = os.path.join(paths.private_state_dir(), "bugs.log")
    with open(path, "a", encoding="utf-8") as log:
        traceback.print_exc(file=log)
    return path

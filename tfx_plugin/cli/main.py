"""The entry point: finds the command, runs it, and turns every failure into a message with a next step."""

import gc
import importlib
import io
import os
import shlex
import sys
from typing import NoReturn

import click

from tfx_plugin import __version__
from tfx_plugin.cli.output import WHOLE_SENTENCE, Output, command, print_error
from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse, TfxError

# Each command's module, which is imported only when needed. `tfx --help` lists them in this order.
# None marks a flow whose command is made from its declaration. Such a flow that is not here is listed last.
SECTIONS: dict[str, dict[str, str | None]] = {
    "Change code": {
        "auto": "auto",
        "queue": "queue",
        "qa": None,
        "multi": "multi",
        "deslop": None,
        "refine": None,
        "tx": "tx",
        "loop": "loop",
    },
    "Review and ask": {
        "review": "review",
        "findings": "findings",
        "consensus": "consensus",
        "plan": None,
        "analyze": "auto",
        "debate": None,
        "panel": None,
        "research": None,
        "index": "index",
        "route": "auto",
    },
    "Follow a run": {"status": "runs", "wait": "runs", "result": "runs", "logs": "runs", "diff": "runs"},
    "Act on a run": {
        "undo": "runs",
        "redo": "runs",
        "reply": "runs",
        "accept": "runs",
        "cancel": "runs",
        "resume": "runs",
        "merge": "runs",
        "commit": "deliver",
        "pr": "deliver",
        "drop": "deliver",
        "gc": "runs",
    },
    "Other sessions and machines": {"live": "live", "remote": "remote", "fleet": "fleet", "hub": "hub", "wt": "wt"},
    "Set up": {
        "setup": "setup",
        "doctor": "setup",
        "approve": "settings",
        "profile": "settings",
        "mcp": "mcp",
        "completion": "main",
        "update": "setup",
        "uninstall": "setup",
    },
    "More": {
        "usage": "usage",
        "stats": "usage",
        "hud": "usage",
        "list": "skills",
        "forge": "skills",
        "ship": "setup",
        "version": "main",
        "route-sh": "route_sh",
    },
}
_MODULES = {name: module for section in SECTIONS.values() for name, module in section.items()}
_INTERRUPTED = 130


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*_MODULES, *_unlisted_flows()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load_command(cmd_name) if _is_command(cmd_name) else None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [*args[1:], "--help"] if args[:1] == ["help"] else args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not _is_command(args[0]) and not ctx.resilient_parsing:
            ctx.fail(f"There is no command '{args[0]}'. {_suggestion(args)}".rstrip())
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, section in (SECTIONS | {"More": SECTIONS["More"] | dict.fromkeys(_unlisted_flows())}).items():
            shown = {name: loaded for name in section if not (loaded := _load_command(name)).hidden}
            with formatter.section(title):
                formatter.write_dl([(n.ljust(width), c.get_short_help_str(WHOLE_SENTENCE)) for n, c in shown.items()])


def _is_command(name: str) -> bool:
    return name in _MODULES or name in _unlisted_flows()


def _unlisted_flows() -> list[str]:
    from tfx_plugin import flows

    return [name for name in flows.FLOWS if name not in _MODULES and flows.load(name).help]


def _load_command(name: str) -> click.Command:
    if _MODULES.get(name) is None:
        from tfx_plugin.cli.start import flow_command

        return flow_command(name)
    module = importlib.import_module(f"{__package__}.{_MODULES[name]}")
    return next(value for value in vars(module).values() if isinstance(value, click.Command) and value.name == name)


def _suggestion(words: list[str]) -> str:
    import difflib

    from tfx_plugin.templates.catalog import catalog

    name = words[0].removeprefix("/").removeprefix("tfx-")
    if runs := next((skill.runs for skill in catalog() if skill.name == f"tfx-{name}"), None):
        return f"In a terminal, /tfx-{name} is `tfx {runs}`."
    if near := difflib.get_close_matches(name, _MODULES, n=2, cutoff=0.75):
        return f"Did you mean {' or '.join(f'`tfx {command}`' for command in near)}?"
    is_sentence = len(words) > 1 and not words[1].startswith("-")
    return f"If that is a task, run `tfx auto {shlex.join(words)}`." if is_sentence or " " in name else ""


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="triflux %(version)s")
def tfx() -> None:
    """Hand coding work to Codex, Claude Code, Gemini or Antigravity, and prove what comes back.

    \b
    Start with:  tfx auto "fix the failing test" --check "pytest -q"

    A lane is one of those CLIs, a run is one request, and a check is your command that proves the work.
    `tfx help COMMAND` says more, and every command takes --json.
    """


def main() -> NoReturn:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        # Otherwise the next file to be opened would take the closed stream's descriptor.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if system.IS_WINDOWS:
        os.environ["NoDefaultCurrentDirectoryInExePath"] = "1"  # noqa: SIM112 (or a repository could bring its own git)
    _use_utf8()
    try:
        # On Windows click would expand *, ~ and %NAME% in a task's words.
        sys.exit(tfx.main(prog_name="tfx", standalone_mode=False, windows_expand_args=False))
    except click.exceptions.NoArgsIsHelpError as bare:
        click.echo(bare.message)
        sys.exit(Misuse.exit_code)
    except click.UsageError as misuse:
        path = misuse.ctx.command_path if misuse.ctx else "tfx"
        _fail(Misuse(misuse.format_message(), fix=f"see `{path} --help`"))
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except TfxError as error:
        _fail(error)
    except OSError as refusal:
        _fail(
            TfxError(
                str(refusal), fix="check that the path exists, that you may write to it, and that its disk has room"
            )
        )
    except Exception as bug:
        _fail(TfxError(f"a bug in triflux: {bug!r}", fix=f"please report it, with {_log_traceback()}"))
    finally:
        gc.freeze()  # Python's last collection would otherwise take a tenth of a short command's time.


def _use_utf8() -> None:
    """A pipe on Windows has the system's code page, which lacks most of what a task or a receipt may hold."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if system.IS_WINDOWS and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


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


@command()
def version() -> Output:
    """Print triflux's version."""
    return Output({"triflux": __version__}, f"triflux {__version__}")


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion(shell: str) -> Output:
    """Print the script that gives your shell tab completion.

    \b
    bash or zsh:  eval "$(tfx completion bash)"
    fish:         tfx completion fish | source
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer is not None
    script = completer(click.get_current_context().find_root().command, {}, "tfx", "_TFX_COMPLETE").source()
    return Output({"script": script}, script)

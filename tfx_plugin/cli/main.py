"""The entry point: runs the command, and turns every failure into a message with a next step."""

import gc
import os
import sys
from typing import NoReturn

import click

from tfx_plugin import __version__
from tfx_plugin.cli.menu import Menu
from tfx_plugin.cli.output import print_error
from tfx_plugin.state import paths, system
from tfx_plugin.state.errors import Misuse, TfxError

_INTERRUPTED = 130


@click.group(cls=Menu, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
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

"""Commands about tfx itself."""

import click
from click.shell_completion import get_completion_class

from tfx_plugin import __version__
from tfx_plugin.cli.output import Output, command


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
    completer = get_completion_class(shell)
    assert completer is not None
    script = completer(click.get_current_context().find_root().command, {}, "tfx", "_TFX_COMPLETE").source()
    return Output({"script": script}, script)

"""Reading a `tfx` command line with the real CLI's parser, and running nothing."""

import contextlib
from unittest import mock

import click

from tfx_plugin.cli.main import tfx


def parse(words):
    """The command that these words reach. Raises click's error if it does not accept them."""
    # An example may name a folder that is not here, or ask for --help.
    any_path = mock.patch.object(click.Path, "convert", lambda _, path, *__: path)
    command, ctx = tfx, None
    with any_path, contextlib.suppress(click.exceptions.Exit):
        while True:
            ctx = command.make_context(command.name, list(words), ctx)
            if not isinstance(ctx.command, click.Group):
                break
            _, command, words = command.resolve_command(ctx, [*ctx._protected_args, *ctx.args])
    return command


def parse_mention(words):
    """The same for a command that a sentence names, which may stop short of its verb, arguments or last value."""
    try:
        return parse(words)
    except (click.MissingParameter, click.exceptions.NoArgsIsHelpError) as short:
        return short.ctx.command
    except click.BadOptionUsage as misuse:
        if misuse.option_name != words[-1]:
            raise
        return parse_mention(words[:-1])

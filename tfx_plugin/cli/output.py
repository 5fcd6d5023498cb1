"""How a command answers: one object with --json, else text; results on stdout, all else on stderr."""

import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import click

from tfx_plugin.runs.records import FORMAT_VERSION, public_fields
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import printable, time_span

# A limit that no summary reaches: click would cut one off at the end of its line, where it can wrap.
WHOLE_SENTENCE = 200


@dataclass(frozen=True)
class Output:
    data: Any
    """A dict or a dataclass, whose fields become those of the JSON object."""
    text: str
    exit_code: int = 0


class Command(click.Command):
    """A command whose function returns an Output, and which therefore takes --json."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        json_help = "Print one JSON object, errors included."
        self.params.append(
            click.Option(["--json"], is_flag=True, expose_value=False, callback=_note_json, help=json_help)
        )

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, self._shield_text(args))

    def get_short_help_str(self, limit: int = 0) -> str:
        return super().get_short_help_str(WHOLE_SENTENCE)

    def invoke(self, ctx: click.Context) -> int:
        try:
            output: Output = super().invoke(ctx)
        except TfxError as error:
            print_error(error, as_json=wants_json())
            return error.exit_code
        if wants_json():
            print_json(output.data)
        elif output.text:
            echo(output.text)
        return output.exit_code

    def _shield_text(self, args: list[str]) -> list[str]:
        """Move the arguments behind `--`, so that a task such as "--cli is broken" is not taken for a flag."""
        takes_value = {name for p in self.params if isinstance(p, click.Option) and not p.is_flag for name in p.opts}
        flags: list[str] = []
        texts: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                texts += words
            elif re.match(r"--?[\w-]+(=|\Z)", word):
                flags.append(word)
                if word in takes_value:
                    if (value := next(words, None)) is None:
                        return args  # For click to complain about, or to complete.
                    flags.append(value)
            else:
                texts.append(word)
        return [*flags, "--", *texts] if any(text.startswith("-") for text in texts) else args


class Group(click.Group):
    """A group that runs its `default` verb when none is named."""

    def __init__(self, *args: Any, default: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._default = default

    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order of their use, which is that of their definition."""
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        has_verb = args and (not args[0].startswith("-") or args[0] in ctx.help_option_names)
        return super().parse_args(ctx, args if has_verb or ctx.resilient_parsing else [self._default, *args])


def command(name: str | None = None) -> Callable[[Callable[..., Output]], Command]:
    return click.command(name, cls=Command)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def style(text: str, colour: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
    return click.style(printable(text), fg=colour, bold=bold or None, dim=dim or None)


def echo(text: str, *, err: bool = False) -> None:
    """click drops the styles when the stream is not a terminal."""
    click.echo(text, err=err, color=False if os.environ.get("NO_COLOR") else None)


def print_json(data: Any) -> None:
    text = json.dumps({"version": FORMAT_VERSION, **public_fields(data)}, default=public_fields, ensure_ascii=False)
    # Korean stays readable; what a terminal would act on, or UTF-8 cannot hold, is escaped.
    click.echo(re.sub("[\x7f-\x9f\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode())


def print_error(error: TfxError, *, as_json: bool) -> None:
    from tfx_plugin.state import claude_sandbox

    error = claude_sandbox.explained(error)
    if as_json:
        print_json({"error": {"message": error.message, "fix": error.fix}})
    else:
        echo(f"{style('error:', 'red', bold=True)} {printable(error.message)}", err=True)
        echo(f"  {style('fix:', bold=True)} {printable(error.fix)}", err=True)


def _note_json(ctx: click.Context, _: click.Parameter, given: bool) -> None:
    ctx.meta["json"] = ctx.meta.get("json") or given


def rows(labelled: Sequence[tuple[str, str]]) -> str:
    colours = {"note": "yellow", "error": "red"}
    return "\n".join(
        f"  {style(f'{label:8}', colours.get(label), dim=label not in colours)} "
        + printable(text).replace("\n", "\n" + " " * 11)
        for label, text in labelled
    )


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes}m{second:02}s" if minutes < 60 else time_span(seconds)

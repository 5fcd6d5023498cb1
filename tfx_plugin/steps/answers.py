"""Asking a worker for an answer in JSON: building the schema, reading the answer, and one retry if it is invalid."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from tfx_plugin.config.settings import user_path
from tfx_plugin.routing.roles import Candidate
from tfx_plugin.runs.context import RunContext
from tfx_plugin.runs.job import JobRequest
from tfx_plugin.runs.records import Job
from tfx_plugin.state import files
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.text import one_line
from tfx_plugin.templates.render import render

Schema = dict[str, object]

TEXT: Schema = {"type": "string"}
NONBLANK = TEXT | {"pattern": r"\S"}

T = TypeVar("T")

MAX_BYTES = 2**20
_MAX_OPENINGS = 200
_OPENING = re.compile(r'\{\s*"')


def list_of(items: Schema, **keywords: object) -> Schema:
    return {"type": "array", "items": items, **keywords}


def object_of(properties: Mapping[str, Schema], *, only_required: str | None = None) -> Schema:
    required = [only_required] if only_required else list(properties)
    return {"type": "object", "required": required, "properties": properties}


class NoAnswer(TfxError):
    """The worker failed, or its answer cannot be read. This must never be treated as approval."""


@dataclasses.dataclass(frozen=True)
class _BrokenJson:
    """Text that starts like a JSON object but is not valid JSON."""

    text: str
    error: str


def ask(
    ctx: RunContext,
    request: JobRequest,
    schema: Mapping[str, Any],
    build: Callable[[dict[str, Any]], T],
    *,
    accepting: Mapping[str, Any] | None = None,
) -> tuple[T, Job]:
    """`build` turns a valid object into the result, or raises ValueError to say what is wrong with it.

    `accepting` is a looser schema than the one asked for, where `build` can read more.
    """
    prompt = render("prompts/answer_in_json", prompt=request.prompt, schema=json.dumps(schema))
    request = dataclasses.replace(request, prompt=prompt, schema=schema, options=_trusted_options(ctx, request))
    for is_repair in (False, True):
        job = ctx.work(request)
        if job.error:
            raise NoAnswer(job.error.message, fix=job.error.fix)
        try:
            answer = read_object(files.head(job.answer_path, MAX_BYTES)[0], accepting or schema)
            _refuse_echo(answer, schema)
            return build(answer), job
        except ValueError as error:
            complaint = one_line(str(error), 400)
        if not is_repair:
            repair = render("prompts/repair", complaint=complaint)
            request = dataclasses.replace(
                request, step=f"{request.step}-repair", prompt=f"{prompt}\n\n{repair}", follows=job, follow_up=repair
            )
    fix = f"it is in {job.answer_path}; try again, perhaps on another lane"
    raise NoAnswer(f"{job.lane}'s answer as {request.role} cannot be used: {complaint}", fix=fix)


def _trusted_options(ctx: RunContext, request: JobRequest) -> list[Candidate]:
    options = [option for option in request.options if ctx.lanes.is_trusted(option.lane)]
    if not request.options or request.options[0] in options:
        return options
    lane = request.options[0].lane
    message = f"{lane} was not asked as {request.role}: it is a local model that you have not marked as trusted"
    if not options:
        fix = f"use another lane or, if its judgement is good, set trusted = true under [lanes.{lane}] in {user_path()}"
        raise NoAnswer(message, fix=fix)
    ctx.run.notice(message)
    return options


def _refuse_echo(value: object, schema: Mapping[str, Any]) -> None:
    """A weak model fills a field with that field's description."""
    if isinstance(value, dict):
        for key, field in schema.get("properties", {}).items():
            _refuse_echo(value.get(key), field)
    elif isinstance(value, list):
        for item in value:
            _refuse_echo(item, schema.get("items", {}))
    elif isinstance(value, str) and value == schema.get("description"):
        raise ValueError(f"it only repeats the schema's words, {value!r}")


def read_object(text: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    """The last answer in `text`, whether bare, fenced or within prose. If it is invalid, no earlier draft is used."""
    import jsonschema

    found = list(_objects(text))
    # One that shows a required key is an attempt at the answer; any other may be code that the prose quotes.
    attempts = [value for value in found if _is_attempt(value, schema.get("required", ()))] or found
    if not attempts:
        raise ValueError("it has no JSON object")
    if isinstance(last := attempts[-1], _BrokenJson):
        raise ValueError(f"its JSON is broken: {last.error}")
    if error := jsonschema.exceptions.best_match(jsonschema.Draft202012Validator(schema).iter_errors(last)):
        raise ValueError(f"at {error.json_path}: {error.message}")
    return last


def _is_attempt(value: dict[str, Any] | _BrokenJson, keys: Sequence[str]) -> bool:
    return any(f'"{key}"' in value.text if isinstance(value, _BrokenJson) else key in value for key in keys)


def _objects(text: str) -> Iterator[dict[str, Any] | _BrokenJson]:
    """Nulls count as absent."""
    decoder = json.JSONDecoder(
        object_hook=lambda pairs: {k: v for k, v in pairs.items() if v is not None}, strict=False
    )
    position, misses = 0, 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = decoder.raw_decode(text, opening.start())
            yield value
        except json.JSONDecodeError as error:
            if (misses := misses + 1) > _MAX_OPENINGS:
                raise ValueError("it has too much that only looks like JSON") from None
            # Continue after the error, so that a piece of a broken object is not taken for the whole.
            position = max(error.pos, opening.end())
            following = _OPENING.search(text, position)
            yield _BrokenJson(text[opening.start() : following.start() if following else None], str(error))
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None

"""Answers that code has to read: JSON that follows a schema, with one chance to repair it."""

import dataclasses
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from tfx_plugin.runs import excerpts
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.records import Job
from tfx_plugin.state.errors import TfxError
from tfx_plugin.state.terminal import one_line
from tfx_plugin.templates.render import render

T = TypeVar("T")

MAX_BYTES = 2**20
_MAX_OPENINGS = 50


class NoAnswer(TfxError):
    """The worker failed, or what it said cannot be read. That is never a yes."""


def ask(crew: Crew, order: Order, schema: Mapping[str, Any], build: Callable[[dict[str, Any]], T]) -> tuple[T, Job]:
    """`build` turns a valid object into the result, or raises ValueError to say what is wrong with it."""
    prompt = render("prompts/answer_in_json", prompt=order.prompt, schema=json.dumps(schema))
    order = dataclasses.replace(order, prompt=prompt, schema=schema)
    for is_repair in (False, True):
        job = crew.work(order)
        if job.error:
            raise NoAnswer(job.error.message, fix=job.error.fix)
        try:
            return build(read_object(excerpts.head(job.answer_path, MAX_BYTES)[0], schema)), job
        except ValueError as fault:
            complaint = one_line(str(fault), 400)
        if not is_repair:
            request = render("prompts/repair", complaint=complaint)
            order = dataclasses.replace(
                order, step=f"{order.step}-repair", prompt=f"{prompt}\n\n{request}", follows=job, follow_up=request
            )
    fix = f"it is in {job.answer_path}; try again, perhaps on another lane"
    raise NoAnswer(f"{job.lane}'s answer as {order.role} cannot be used: {complaint}", fix=fix)


def read_object(text: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    """The last object in `text` that follows the schema, be it bare, fenced or amid prose. Nulls count as absent."""
    import jsonschema

    validator = jsonschema.Draft202012Validator(schema)
    found = list(_objects(text))
    if not found:
        raise ValueError("it has no JSON object")
    if valid := [value for value in found if validator.is_valid(value)]:
        return valid[-1]
    error = jsonschema.exceptions.best_match(validator.iter_errors(found[-1]))
    raise ValueError(f"at {error.json_path}: {error.message}")


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder = json.JSONDecoder(
        object_hook=lambda pairs: {k: v for k, v in pairs.items() if v is not None}, strict=False
    )
    position, misses = 0, 0
    while misses < _MAX_OPENINGS and (opening := re.compile(r'\{\s*"').search(text, position)):
        try:
            value, position = decoder.raw_decode(text, opening.start())
            yield value
        except json.JSONDecodeError as error:
            # Past the fault, so that a piece of a broken object is not taken for the whole.
            position, misses = max(error.pos, opening.end()), misses + 1
        except RecursionError:
            return

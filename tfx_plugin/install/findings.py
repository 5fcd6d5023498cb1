"""What doctor says about one thing."""

from dataclasses import dataclass
from typing import Literal

from tfx_plugin.state.errors import TfxError

Level = Literal["ok", "note", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Level
    message: str
    fix: str | None = None
    repairable: bool = False
    """`tfx doctor --fix` mends it."""


def from_error(subject: str, error: TfxError) -> Finding:
    return Finding(subject, "problem", error.message, error.fix)

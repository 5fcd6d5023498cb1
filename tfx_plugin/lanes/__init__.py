"""What every lane has in common. A lane is one CLI's module, and only it knows that CLI's flags and events.

A lane builds a command and reads what the command prints; `runs` owns the process.
"""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, cast

from tfx_plugin.state.literals import Access, Billing, Outcome
from tfx_plugin.state.usage import Window

MAX_ANSWER_CHARS = 4_000_000
MAX_NOTICES = 5
SECRETS_FILE = "secrets.json"
"""The one file in a job's scratch folder that may hold a key. It is removed when the job ends."""

ANOTHER_LANE = "or pick another lane with --cli"
AWAIT_LIMIT = f"wait for the limit to lift, {ANOTHER_LANE}"
TRY_AGAIN_SOON = f"try again in a moment, {ANOTHER_LANE}"


@dataclass(frozen=True)
class Traits:
    """The fixed facts about a CLI."""

    vendor: str
    binary: str
    install: str
    """How to get the CLI, as the fix for its absence."""
    key_variables: tuple[str, ...] = ()
    """Variables that would make the CLI bill an API key although the user has signed in."""
    caution: str = ""
    """Why the lane is used only once enabled or named."""
    reads_on_copy: bool = False
    """The CLI has no read-only mode, so a reader gets a disposable copy of the tree."""
    counts_whole_session: bool = False
    """A resumed job reports the tokens of the earlier jobs of its session too."""


@dataclass(frozen=True)
class LaneJob:
    """One job, as a lane needs to know it."""

    binary: str
    prompt: str
    """Opens with a line of triflux's own, so no CLI takes it for a slash command."""
    cwd: Path
    access: Access
    model: str
    effort: str | None
    env: Mapping[str, str]
    """The environment that the worker would inherit."""
    scratch: Path
    """The job's own folder, outside the workspace, for files that the command line names."""
    profile: str | None = None
    """The name under which the user may keep their own version of `model` and `effort`."""
    session: str | None = None
    """The conversation to continue."""
    check: str | None = None
    web: bool = False
    """A reader that may search the web, with its CLI's own search and the user's search servers."""
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the prompt asks the answer to follow, for a CLI that can enforce one."""


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    stdin: bytes
    env: Mapping[str, str]
    model: str
    effort: str | None
    """With `model`, what will really be asked for, once the user's own profile has had its say."""
    litter: Sequence[Path] = ()
    """Where the CLI may leave an empty file or folder behind; a folder comes after its content."""


@dataclass(frozen=True)
class Tokens:
    input: int = 0
    """Cached input included."""
    output: int = 0


@dataclass(frozen=True)
class Failure:
    outcome: Outcome
    message: str
    fix: str
    resets_at: float | None = None
    """For `quota`: when the limit lifts, in epoch seconds."""


@dataclass
class Transcript:
    """What a worker's events have said so far. Its size is bounded, however much the worker prints."""

    session: str | None = None
    model: str | None = None
    activity: str = ""
    answer: str = ""
    tokens: Tokens = Tokens()
    finished: bool = False
    """The CLI's own closing event reported success."""
    failure: Failure | None = None
    notices: list[str] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    """How full the plan's allowances were when the CLI last said."""

    def note(self, notice: str) -> None:
        if notice not in self.notices and len(self.notices) < MAX_NOTICES:
            self.notices.append(notice)

    def extend_answer(self, piece: str) -> None:
        # Python extends a string in place only while a local is its sole holder; else each piece copies it.
        room, answer, self.answer = MAX_ANSWER_CHARS - len(self.answer), self.answer, ""
        try:
            answer += piece[:room]
        finally:
            self.answer = answer


def name_in(value: str) -> str:
    """A session's or a model's name from an event. It will go into the store and onto a command line."""
    if not (str.isprintable(value) and 0 < len(value) < 256):
        raise ValueError(f"{value!r} is no name")
    return value


def text_in(value: str, limit: int) -> str:
    """The start of an event's text. A list would slice just as well, and fail far from here."""
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is no text")
    return value[:limit]


class Lane(Protocol):
    """Each CLI's module fits this."""

    TRAITS: Traits

    def launch(self, task: LaneJob) -> Launch:
        """Build the command. Raises TfxError where the task's access cannot be guaranteed."""

    def read_event(self, event: Mapping[str, Any], transcript: Transcript) -> None:
        """Take in one line of output. An event newer than we are is ignored."""

    def diagnose(self, transcript: Transcript, exit_code: int, stderr: str, env: Mapping[str, str]) -> Failure | None:
        """Why the ended job failed, as far as this CLI tells; `stderr` is the end of that stream."""

    def billing(self, binary: str, env: Mapping[str, str], profile: str | None) -> Billing:
        """Who would pay for a job in this environment. Reads no credential, and calls no model."""


def lane_for(cli: str) -> Lane:
    return cast(Lane, importlib.import_module(f"{__name__}.{cli}"))

"""What every lane has in common. A lane is one CLI's module, and only it knows that CLI's flags and events.

A lane builds a command and reads what the command prints; `runs` owns the process.
"""

import importlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, cast

from tfx_plugin.state import system
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access, Billing, Outcome
from tfx_plugin.state.usage import Window

MAX_ANSWER_CHARS = 4_000_000
MAX_NOTICES = 5
SECRETS_FILE = "secrets.json"
"""The one file in a job's scratch folder that may hold a key. It is removed when the job ends."""

ANOTHER_LANE = "or pick another lane with --cli"
WAIT_FOR_RESET = f"wait for the limit to lift, {ANOTHER_LANE}"
WITHOUT_WINDOWS_SANDBOX = "run tfx in WSL, or pass --access full to work without a sandbox"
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
    """A warning about the lane. A lane that has one is used only if the user enables or names it."""
    reads_on_copy: bool = False
    """The CLI has no read-only mode, so a reader gets a disposable copy of the tree."""
    can_go_without_shell: bool = True
    """Whether it takes a job with `files_only`."""
    counts_whole_session: bool = False
    """A resumed job reports the tokens of the earlier jobs of its session too."""


@dataclass(frozen=True)
class LaneJob:
    """What a lane needs to know about a job to build its command."""

    binary: str
    prompt: str
    """Starts with a line that triflux wrote, so that no CLI mistakes it for a slash command."""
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
    web: bool = False
    """A reader that may search the web, with its CLI's own search and the user's search servers."""
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the prompt asks the answer to follow, for a CLI that can enforce one."""
    top: Path | None = None
    """The top of the repository, all of which the worker may read. None if that is `cwd`."""
    writable: Sequence[Path] = ()
    """Folders outside `cwd` that it may write, such as package caches and a temp folder. A reader may too."""
    shell_env: Mapping[str, str] = field(default_factory=dict)
    """Variables that send tools to those folders or into the tree. Only the sandboxed shell may get them: outside
    it, the CLI or a server that it starts would run what a worker left there."""
    images: Sequence[Path] = ()
    """Pictures for the model to see with the prompt. A lane that cannot take them raises Misuse."""
    files_only: bool = False
    """A reader of a stranger's code, which may read and search the files but run nothing. A lane that cannot ensure
    that raises Misuse."""
    writer_at: Callable[[float], str | None] = field(default=lambda _: None)
    """The run that could write in the user's tree at a moment, for settings that the sandboxes do not protect."""

    @property
    def added(self) -> list[Path]:
        """The writable folders that are the user's, and no cache. They are protected as `cwd` is."""
        own = (self.shell_env.get("XDG_CACHE_HOME"), self.shell_env.get("TMP"))
        return [folder for folder in self.writable if str(folder) not in own]


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    stdin: bytes
    env: Mapping[str, str]
    model: str
    effort: str | None
    """`model` and `effort` are the final values, after the user's own profile has been applied."""
    sandbox_leftovers: Sequence[Path] = ()
    """Where the CLI's sandbox may leave an empty file or folder behind. A folder comes after its contents."""
    notices: Sequence[str] = ()
    """The user's settings that matter and were dropped. The user is told of each once."""
    mount_points: Sequence[Path] = ()
    """What has to be a folder before the CLI starts."""


@dataclass(frozen=True)
class Tokens:
    input: int = 0
    """Cached input included."""
    output: int = 0
    cached: int = 0
    """The part of `input` that was read from the vendor's cache."""


@dataclass(frozen=True)
class Failure:
    outcome: Outcome
    message: str
    fix: str
    resets_at: float | None = None
    """For `quota`: when the limit lifts, in epoch seconds."""
    only_model: bool = False
    """The vendor refused this model, and may well serve the lane's others."""


@dataclass
class Transcript:
    """What a worker's events have said so far. Its size is bounded, however much the worker prints."""

    session: str | None = None
    model: str | None = None
    activity: str = ""
    answer: str = ""
    tokens: Tokens = Tokens()
    dollars: float | None = None
    """What the CLI says that this job alone cost, at list price."""
    earlier_dollars: float | None = 0
    """What a continued conversation had cost, for a CLI that reports only totals. None if it would not say."""
    finished: bool = False
    """The CLI's own closing event reported success."""
    failure: Failure | None = None
    notices: list[str] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    """How much of each of the subscription's quotas was used, as the CLI last reported."""

    def note(self, notice: str) -> None:
        if notice not in self.notices and len(self.notices) < MAX_NOTICES:
            self.notices.append(notice)

    def extend_answer(self, piece: str) -> None:
        # Python extends a string in place only if a local is its sole reference. Otherwise each piece copies it.
        room, answer, self.answer = MAX_ANSWER_CHARS - len(self.answer), self.answer, ""
        try:
            answer += piece[:room]
        finally:
            self.answer = answer


def checked_name(value: str) -> str:
    """Validate a session or model name from an event, since it goes into the store and onto a command line."""
    if not (str.isprintable(value) and 0 < len(value) < 256):
        raise ValueError(f"{value!r} is not a valid name")
    return value


def checked_text(value: str, limit: int) -> str:
    """Truncate an event's text. The type is checked because a list would slice too, and fail far from here."""
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not text")
    return value[:limit]


class Lane(Protocol):
    """The interface that each CLI's module implements."""

    TRAITS: Traits

    def launch(self, task: LaneJob) -> Launch:
        """Build the command. Raises TfxError where the task's access cannot be guaranteed."""

    def instruction_files(self, task: LaneJob) -> Collection[Path]:
        """The instruction files that the CLI loads by itself in this job. Any others are put in its prompt."""

    def require_windows_sandbox(self, access: Access, env: Mapping[str, str]) -> None:
        """Raise Misuse unless the CLI can be limited to `access` on native Windows."""

    def read_event(self, event: Mapping[str, Any], transcript: Transcript) -> None:
        """Update the transcript from one line of output. Unknown event types are ignored."""

    def diagnose(self, transcript: Transcript, exit_code: int, stderr: str, env: Mapping[str, str]) -> Failure | None:
        """Why the job failed, if the CLI's output says. `stderr` is the end of that stream."""

    def billing(self, binary: str, env: Mapping[str, str], profile: str | None) -> Billing:
        """Who would pay for a job in this environment. Reads no credential, and calls no model."""


def lane_for(cli: str) -> Lane:
    return cast(Lane, importlib.import_module(f"{__name__}.{cli}"))


def require_sandbox(cli: str, access: Access, env: Mapping[str, str]) -> None:
    """Windows cannot enforce every access level. Such a job is refused, never given more access."""
    if system.IS_WINDOWS and access != "full":
        lane_for(cli).require_windows_sandbox(access, env)


def windows_refusal(cli: str, access: Access) -> Misuse:
    fix = f"pass --cli codex, {WITHOUT_WINDOWS_SANDBOX}"
    return Misuse(f"{cli} cannot be held to {access} access on Windows", fix=fix)

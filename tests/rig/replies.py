"""What a scripted model can answer, whichever vendor's wire it is on."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Say:
    text: str
    reasoning: list = field(default_factory=list)
    """Pieces that only Codex is sent first."""


@dataclass(frozen=True)
class Shell:
    """Run a command with the CLI's shell tool."""

    command: str


@dataclass(frozen=True)
class Write:
    """Create a file with the CLI's editing tool."""

    path: str
    content: str


@dataclass(frozen=True)
class Call:
    """Call one of the CLI's tools by its own name."""

    name: str
    arguments: dict


@dataclass(frozen=True)
class Refuse:
    """Answer with an HTTP error."""

    status: int
    body: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Hang:
    """Keep the request open until the server closes."""

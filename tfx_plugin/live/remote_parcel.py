"""What a new remote session is given: a prompt, after a handoff note, and copies of files."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.config.files import read_text
from tfx_plugin.state.errors import Misuse
from tfx_plugin.terminals.keyboard import as_text
from tfx_plugin.terminals.multiplexer import pasteable
from tfx_plugin.terminals.shell import Shell

_MAX_FILE_BYTES = 5_000_000
_IN_STATE = 'umask 077; state="${XDG_STATE_HOME:-$HOME/.local/state}/triflux/remote"; mkdir -p "$state" && '
_NEW_FOLDER = _IN_STATE + 'mktemp -d "$state/files.XXXXXX"'
_NEW_PROMPT = _IN_STATE + 'file=$(mktemp "$state/prompt.XXXXXX") && cat >"$file" && echo "$file"'


@dataclass(frozen=True)
class Parcel:
    prompt: str
    files: Mapping[str, bytes]

    def copy_files(self, shell: Shell) -> str:
        """Returns the prompt, which now says where they are."""
        if not self.files:
            return self.prompt
        folder = shell.script(_NEW_FOLDER).removesuffix("\n")
        for name, content in self.files.items():
            shell.script('base64 -d >"$1"', f"{folder}/{name}", stdin=base64.b64encode(content).decode())
        copies = "".join(f"\n- {folder}/{name}" for name in self.files)
        return f"{self.prompt}\n\nThese files were copied here for you:{copies}".strip()


def stow(shell: Shell, prompt: str) -> str:
    """The path of a private file on the host that holds the prompt."""
    return shell.script(_NEW_PROMPT, stdin=prompt).removesuffix("\n")


def pack(prompt: str, handoff: Path | None, transfers: Sequence[Path], *, is_command: bool) -> Parcel:
    note = read_text(handoff) if handoff else ""
    if note is None:
        raise Misuse(f"there is no handoff file {handoff}", fix="give --handoff a file on this machine")
    files = {path.name: _content(path) for path in transfers}
    if len(files) < len(set(transfers)):
        raise Misuse("two files to transfer have the same name", fix="rename one of them")
    text = pasteable(f"{note.strip()}\n\n{prompt}").strip()
    return Parcel(text if is_command else as_text(text), files)


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise Misuse(f"cannot read {path}: {error.strerror}", fix="give --transfer a file on this machine") from None
    if len(content) > _MAX_FILE_BYTES:
        raise Misuse(f"{path} is over 5 MB", fix="copy it with scp")
    return content

"""Reading and writing triflux's own files: small JSON records, and bounded pieces of logs that may be huge."""

from __future__ import annotations

import _json
import os

from tfx_plugin.state import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any, NoReturn

CUT = b"\n[triflux cut the middle of this log]\n"
_PIECE_BYTES = 2**20


class _JsonDefaults:
    strict = True
    object_hook = object_pairs_hook = None
    parse_float = parse_constant = float
    parse_int = int


def parse_json(data: bytes) -> Any:
    """`json.loads`, through the C half of `json`. Its Python half imports `re`, which is a third of a hook's time."""
    text = data.decode().removeprefix("\ufeff").strip(" \t\r\n")
    try:
        value, end = _json.make_scanner(_JsonDefaults)(text, 0)  # type: ignore[arg-type]
    except (StopIteration, SystemError):  # The second is for an error whose class is in the Python half.
        raise ValueError("not JSON") from None
    if end < len(text):
        raise ValueError("text follows the JSON")
    return value


def json_text(value: object) -> str:
    """`json.dumps`, in the same way."""
    encode = _json.make_encoder({}, _refuse, _json.encode_basestring_ascii, None, ": ", ", ", False, False, True)
    return "".join(encode(value, 0))


def _refuse(value: object) -> NoReturn:
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def write_json(path: str, value: object) -> None:
    os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
    sibling = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(sibling, "w", encoding="utf-8") as file:
            file.write(json_text(value))
        system.replace(sibling, path)
    except OSError:
        discard(sibling)
        raise


def try_write_json(path: str, value: object) -> bool:
    """Write a file that is not essential. Returns False if the home folder is read-only or the disk is full."""
    try:
        write_json(path, value)
    except OSError:
        return False
    return True


def read_json(path: str) -> dict[str, Any]:
    """The object in a file; empty when the file is missing or damaged."""
    try:
        with open(path, "rb") as file:
            value = parse_json(file.read())
    except (OSError, ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def write_record(path: str, version: int, fields: dict[str, Any]) -> None:
    write_json(path, {"version": version, **fields})


def read_record(path: str, version: int) -> dict[str, Any]:
    """Empty for a record of another version too."""
    record = read_json(path)
    return record if record.get("version") == version else {}


def field(value: object, *keys: str) -> Any:
    """`value[key][key]…`, or None where the JSON has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def modified(path: str) -> float:
    """When a file last changed; 0 if it is not there."""
    try:
        return os.stat(path).st_mtime
    except OSError:
        return 0


def discard(path: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.remove(path)
    except OSError:
        pass


def head(path: Path, limit: int) -> tuple[str, bool]:
    """The first `limit` bytes as text, and whether there was more."""
    try:
        with path.open("rb") as file:
            return file.read(limit).decode(errors="ignore"), bool(file.read(1))
    except FileNotFoundError:
        return "", False


def tail(path: Path, limit: int) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - limit))
            return file.read(limit).decode(errors="replace").strip()
    except FileNotFoundError:
        return ""


def cut_middle(path: Path, keep: int) -> None:
    """Leave `keep` bytes at each end of a log that nothing writes any more."""
    if path.stat().st_size > 2 * keep + len(CUT):
        with path.open("rb") as end, path.open("r+b") as file:
            end.seek(-keep, os.SEEK_END)
            file.seek(keep)
            file.write(CUT)
            file.writelines(iter(lambda: end.read(_PIECE_BYTES), b""))
            file.truncate()


def last_lines(path: Path, limit: int) -> str:
    """Like `tail`, but without a first line that the limit has cut short."""
    text = tail(path, limit)
    return (text.partition("\n")[2] or text) if head(path, limit)[1] else text

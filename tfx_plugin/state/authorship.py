"""Which vendors wrote and reviewed a file: one small record for each absolute path, with hashes and no text.

An edit leaves marks: the pairs of neighbouring lines that it joined or separated. A vendor is an author of any change
that shows one of its marks. Pairs, because an inserted line that is then reworded separates the same neighbours.

What an edit leaves gets a record too, which points to the path's. So the marks follow a file that is moved or copied.

A content of None is a file that is not there.
"""

from __future__ import annotations

import hashlib
import os
import time
import zlib

from tfx_plugin.state import files, locks, paths

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection, Iterable
    from typing import Any

MARKS_PER_VENDOR = 4000
REVIEWS_PER_FILE = 20
RECORDS_PER_FOLDER = 64
EDITS_PER_FILE = 50
MAX_BYTES = 1_000_000
MAX_LINES = 100_000
"""A larger file has one mark, for its whole content."""
_VERSION = 1


def content(path: str) -> bytes | None:
    """As git would store it: a link's content is where it leads."""
    try:
        if os.path.islink(path):
            return os.fsencode(os.readlink(path))
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def fingerprint(text: bytes | None) -> str:
    """The same for either line ending, which git may convert on the way to a commit."""
    return "absent" if text is None else hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:32]


def note_edit(path: str, before: bytes | None, after: bytes | None, vendors: Collection[str], *, began: float) -> None:
    """Record an edit.

    A change recorded before `began` must have been reverted to be made again, so its earlier author loses it.
    """
    marks = dict.fromkeys(_marks(before, after), time.time())

    def change(record: dict[str, Any]) -> None:
        record["marks"] = record["marks"] or _marks_at_origin(before)
        for vendor in {*record["marks"], *vendors}:
            made = record["marks"].get(vendor, {})
            kept = {mark: moment for mark, moment in made.items() if mark not in marks or moment >= began}
            record["marks"][vendor] = _latest({**kept, **marks} if vendor in vendors else kept, MARKS_PER_VENDOR)

    if marks:
        _update(_key(path), change)
    if marks and after:
        _update(fingerprint(after), lambda record: record.update(origin=_key(path)))


def note_session_edit(path: str, before: bytes | None, after: bytes | None) -> None:
    """Record that an open session made an edit just now, so that a run does not take it for its own."""
    edit = [time.time(), os.environ.get("TFX_JOBS", ""), fingerprint(before), fingerprint(after)]
    _update(_key(path), lambda record: record.update(edits=[*record.get("edits", ()), edit][-EDITS_PER_FILE:]))


def session_edits(path: str, since: float, run_id: str) -> list[tuple[str, str]]:
    """The fingerprints before and after each edit by a session that is not one of the run's workers."""
    edits = _read(_key(path)).get("edits", ())
    return [(old, new) for moment, jobs, old, new in edits if moment >= since and f"{run_id}." not in jobs]


def is_known(path: str) -> bool:
    return os.path.exists(_record_path(_key(path)))


def authors(path: str, before: bytes | None, after: bytes | None) -> set[str]:
    marks = set(_marks(before, after))

    def among(makers: dict[str, Any]) -> set[str]:
        return {vendor for vendor, made in makers.items() if not marks.isdisjoint(made)}

    return among(_read(_key(path))["marks"]) or among(_marks_at_origin(after))


def has_origin(text: bytes | None) -> bool:
    return os.path.exists(_record_path(fingerprint(text)))


def note_review(path: str, reviewed: str, vendors: Iterable[str]) -> None:
    """`reviewed` is a fingerprint."""

    def change(record: dict[str, Any]) -> None:
        everyone = sorted({*record["reviews"].pop(reviewed, ()), *vendors})
        record["reviews"] = _latest({**record["reviews"], reviewed: everyone}, REVIEWS_PER_FILE)

    _update(_key(path), change)


def is_unreviewed(path: str, before: bytes | None, after: bytes | None) -> bool:
    """Whether a model wrote some of this change, and no vendor but its authors has reviewed the result."""
    wrote = authors(path, before, after)
    return bool(wrote) and wrote.issuperset(_read(_key(path))["reviews"].get(fingerprint(after), ()))


def first_mention(path: str, text: bytes | None) -> bool:
    """True once for each content of a file."""
    mentioned = fingerprint(text)
    if _read(_key(path))["mentioned"] == mentioned:
        return False
    _update(_key(path), lambda record: record.update(mentioned=mentioned))
    return True


def _marks_at_origin(text: bytes | None) -> dict[str, Any]:
    origin = _read(fingerprint(text)).get("origin")
    return _read(origin)["marks"] if origin else {}


def _marks(before: bytes | None, after: bytes | None) -> list[str]:
    """The marks for removals come last, where the size limit keeps them, since they survive any rewording."""
    old, new = _pairs(before), _pairs(after)
    return [*(f"+{pair:x}" for pair in sorted(new - old)), *(f"-{pair:x}" for pair in sorted(old - new))]


def _pairs(text: bytes | None) -> set[int]:
    if text is None:
        return {0}
    if len(text) > MAX_BYTES or text.count(b"\n") > MAX_LINES:
        return {int(fingerprint(text)[:16], 16)}
    lines = [b"\0start", *text.replace(b"\r\n", b"\n").split(b"\n"), b"\0end"]
    times: dict[int, int] = {}
    for index in range(1, len(lines)):
        pair = zlib.crc32(lines[index - 1] + b"\n" + lines[index])
        times[pair] = times.get(pair, 0) + 1
    # Each repetition of a pair gets a mark of its own.
    return {pair + (repeat << 32) for pair, count in times.items() for repeat in range(count)}


def _latest(entries: dict[str, Any], limit: int) -> dict[str, Any]:
    return dict(list(entries.items())[-limit:])


def _read(key: str) -> dict[str, Any]:
    return files.read_record(_record_path(key), _VERSION) or {"marks": {}, "reviews": {}, "mentioned": None}


def _update(key: str, change: Callable[[dict[str, Any]], None]) -> None:
    folder = os.path.dirname(_record_path(key))
    paths.private_state_dir("authorship")
    with locks.hold(f"{folder}.lock"):
        record = _read(key)
        change(record)
        files.write_record(_record_path(key), _VERSION, record)
        records = (os.path.join(folder, name) for name in files.names_in(folder))
        for stale in sorted(records, key=files.modified)[:-RECORDS_PER_FOLDER]:
            files.discard(stale)


def _key(path: str) -> str:
    """The NUL keeps it apart from the fingerprint of a link to that path."""
    return hashlib.sha256(b"\0" + os.fsencode(path)).hexdigest()


def _record_path(key: str) -> str:
    return os.path.join(paths.state_dir(), "authorship", key[:2], f"{key[2:24]}.json")

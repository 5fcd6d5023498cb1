"""What a flow concludes: an answer for people, and fields of its own that join the receipt's JSON."""

from collections.abc import Mapping
from typing import Any

from tfx_plugin.runs.codec import encode
from tfx_plugin.runs.records import RunRecord
from tfx_plugin.runs.run import Run
from tfx_plugin.state import files

_FIELDS = "report.json"


def leave(run: Run, markdown: str, fields: Mapping[str, object]) -> None:
    path = run.record.folder / "answer.md"
    path.write_text(markdown, encoding="utf-8", errors="replace")
    (run.record.folder / _FIELDS).write_text(encode(fields), encoding="utf-8")
    run.update(answer_path=str(path))


def fields_of(record: RunRecord) -> dict[str, Any]:
    return files.read_json(str(record.folder / _FIELDS))

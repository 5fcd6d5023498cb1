"""A project's .triflux/config/escalation-chain.json."""

import json
from pathlib import Path

from tfx_plugin.config.text import read_text
from tfx_plugin.config.toml_file import fold, validate
from tfx_plugin.state.errors import Misuse


def chain_path(root: Path) -> Path:
    return root / ".triflux" / "config" / "escalation-chain.json"


def read_chain(root: Path) -> list[dict[str, str]] | None:
    """Each step's `cli` and `model`, and perhaps its `profile`; None without the file."""
    path = chain_path(root)
    if (text := read_text(path)) is None:
        return None
    try:
        document = json.loads(text, object_hook=lambda table: fold(table, path))
    except (ValueError, RecursionError) as error:
        raise Misuse(f"{path} is not valid JSON: {error}", fix="correct it, or remove the file") from None
    validate(document, "chain", path)
    return list(document["chain"])

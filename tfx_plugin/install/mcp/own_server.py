"""How a CLI starts triflux's own MCP server."""

from pathlib import Path

from tfx_plugin.hooks import stable_copy, staging
from tfx_plugin.runs import process
from tfx_plugin.runs.run import PARENT_JOBS
from tfx_plugin.state import system
from tfx_plugin.state.errors import TfxError

_PLACES = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME")


def argv() -> list[str]:
    """By a path that outlasts an update, since another `tfx` may come first on PATH."""
    origin = staging.running_origin()
    if not stable_copy.record() and origin.kind != "clone":
        raise TfxError("triflux has no lasting path yet", fix="run `tfx setup`, then this again")
    root = stable_copy.folder() if stable_copy.record() else origin.path
    return [str(Path(root, "bin", "tfx.cmd" if system.IS_WINDOWS else "tfx")), "hub", "stdio"]


def variables() -> list[str]:
    """Those set here that move files or settings. Codex passes on only the variables that it is told to."""
    names = {name for name, value in process.inherited_env().items() if value} - {PARENT_JOBS}
    return sorted(name for name in names if name in _PLACES or name.startswith("TFX_"))

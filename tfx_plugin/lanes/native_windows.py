"""The access levels that a CLI cannot be held to on Windows. There the job is refused, never given more."""

from collections.abc import Mapping

from tfx_plugin.lanes import codex_config
from tfx_plugin.state import system
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.files import field
from tfx_plugin.state.literals import Access

_OTHERWISE = "run tfx in WSL, or pass --access full to work without a sandbox"


def require_sandbox(cli: str, access: Access, env: Mapping[str, str]) -> None:
    if not system.IS_WINDOWS or access == "full":
        return
    if cli == "codex":
        # Even its readers have a shell, and its sandbox for Windows has to be switched on.
        config = codex_config.config_path(env)
        if field(codex_config.read(config), "windows", "sandbox") not in ("elevated", "unelevated"):
            fix = f'set sandbox = "elevated" under [windows] in {config}, {_OTHERWISE}'
            raise Misuse("Codex's sandbox for Windows is not set up", fix=fix)
    # The readers of Claude Code and Gemini are held by their tools alone; Gemini's rules for edits know no drives.
    elif access != "read" or cli not in ("claude", "gemini"):
        raise Misuse(f"{cli} cannot be held to {access} access on Windows", fix=f"pass --cli codex, {_OTHERWISE}")

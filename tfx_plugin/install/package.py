"""The Python package of triflux: which tool manages it, and where it was installed from."""

import json
import shutil
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

from tfx_plugin.hooks.staging import Origin


@dataclass(frozen=True)
class Manager:
    upgrade: tuple[str, ...]
    uninstall: str


# By the file that each leaves in an environment of its own.
_MANAGERS = {
    "pipx_metadata.json": Manager(("pipx", "upgrade", "triflux"), "pipx uninstall triflux"),
    "uv-receipt.toml": Manager(("uv", "tool", "upgrade", "triflux"), "uv tool uninstall triflux"),
}


def manager_of(wheel: Origin) -> Manager | None:
    environment = Path(wheel.python).parents[1]
    found = (manager for marker, manager in _MANAGERS.items() if (environment / marker).exists())
    return next((manager for manager in found if shutil.which(manager.upgrade[0])), None)


def clone_of(wheel: Origin) -> Path | None:
    """The clone that the package was built from, as by `pipx install .`."""
    from urllib.request import url2pathname

    for package in metadata.distributions(name="triflux", path=[str(wheel.path)]):
        source = json.loads(package.read_text("direct_url.json") or "{}")
        if "dir_info" in source and ((folder := Path(url2pathname(urlsplit(source["url"]).path))) / ".git").exists():
            return folder
    return None

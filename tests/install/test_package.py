"""A package that pipx or uv installed from a clone."""

import json
import sys
from pathlib import Path

from tfx_plugin.hooks import staging
from tfx_plugin.install import package


def installed(folder, source):
    info = folder / "lib/triflux-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "direct_url.json").write_text(json.dumps(source))
    return staging.Origin("wheel", info.parent, str(folder / "bin/python"))


def test_only_a_folder_that_is_a_clone_is_pulled(tmp_path):
    (clone := tmp_path / "my clone").mkdir()
    from_folder = installed(tmp_path / "a", {"url": clone.as_uri(), "dir_info": {}})
    from_git = installed(tmp_path / "b", {"url": clone.as_uri(), "vcs_info": {}})
    assert package.clone_of(from_folder) is None

    (clone / ".git").mkdir()

    assert (package.clone_of(from_folder), package.clone_of(from_git)) == (clone, None)


def test_the_tool_that_manages_the_package_is_known_by_its_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    wheel = installed(tmp_path, {})
    assert package.manager_of(wheel) is None

    (tmp_path / "uv-receipt.toml").touch()

    assert package.manager_of(wheel).uninstall == "uv tool uninstall triflux"

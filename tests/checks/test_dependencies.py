import base64
import hashlib
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tfx_plugin.checks import dependencies
from tfx_plugin.checks.discover import find_check, site_packages
from tfx_plugin.git.command import is_build_folder, is_dependency_folder

UV = Path(sys.executable).with_name("uv")
TEST = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(self): assert calc.N == 1\n"
BROKEN = "raise ImportError('broken')\n"
# Of the shape that setuptools installs.
FINDER = """import importlib.util, sys
MAPPING: dict[str, str] = {mapping!r}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
def install(): sys.meta_path.append(Finder)
"""


def write(home, folder, files):
    for name, text in files.items():
        home.write(folder / name, text)


def checkout(home, name="work tree"):
    home.git("worktree", "add", "--quiet", "--detach", home.root / name)
    return home.root / name


def make_venv(home, venv):
    assert home.run(sys.executable, "-m", "venv", "--without-pip", venv).returncode == 0
    return site_packages(venv)[0]


def install_editable(home, packages, kind, source):
    if kind == "pth":
        return home.write(packages / "_calc.pth", f"{source.parent}\n")
    home.write(packages / "__editable___calc_finder.py", FINDER.format(mapping={"calc": str(source)}))
    return home.write(packages / "__editable__.calc.pth", "import __editable___calc_finder as f; f.install()")


def picture(folder):
    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    return {
        path: os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in paths
        if not {".git", "__pycache__"} & set(path.parts)
    }


def check(home, tree, env=None):
    command, folder = find_check(tree, tree)
    return home.run("bash", "-c", command, cwd=folder, env=env)


@pytest.mark.parametrize("place", ["inside", "active"])
@pytest.mark.parametrize(("kind", "source"), [("pth", "src/calc"), ("finder", "src/calc"), ("finder", "lib")])
def test_an_editable_install_imports_the_code_of_each_tree(home, place, kind, source):
    home.commit({f"{source}/__init__.py": "N = 1\n", "tests/test_calc.py": TEST, ".gitignore": "venv/\n__pycache__/\n"})
    venv = home.repo / "venv" if place == "inside" else home.path / "venv"
    install_editable(home, make_venv(home, venv), kind, home.repo / source)
    if place == "active":
        os.environ["VIRTUAL_ENV"] = str(venv)
    first, second = checkout(home), checkout(home, "second")

    dependencies.link(home.repo, first)
    env = dependencies.env(home.repo, first, os.environ)
    dependencies.link(first, second)
    env_of_second = env | dependencies.env(first, second, os.environ | env)

    assert check(home, first, env).returncode == 0
    assert home.git("status", "--porcelain", cwd=first) == ""
    home.write(first / source / "__init__.py", BROKEN)
    assert "ImportError: broken" in check(home, first, env).stderr
    assert check(home, home.repo).returncode == 0
    shutil.rmtree(first)
    assert check(home, second, env_of_second).returncode == 0
    home.write(second / source / "__init__.py", BROKEN)
    assert "ImportError: broken" in check(home, second, env_of_second).stderr


def test_a_script_of_a_linked_venv_has_the_users_packages_but_not_their_sources(home):
    home.commit({"api/src/calc/__init__.py": "N = 1\n", ".gitignore": ".envs/\n"})
    venv = home.repo / "api/.envs/py3"
    packages = make_venv(home, venv)
    install_editable(home, packages, "pth", home.repo / "api/src/calc")
    home.write(packages / "library.py", "")
    home.write(venv / "bin/tool", f"#!{venv}/bin/python\nimport library, calc\nprint(calc.__file__)\n").chmod(0o755)
    target = checkout(home)

    assert dependencies.link(home.repo, target) == ["api/.envs/py3"]

    activated = home.run("bash", "-c", ". api/.envs/py3/bin/activate && tool", cwd=target)
    assert activated.stdout == f"{target}/api/src/calc/__init__.py\n"
    shutil.rmtree(target / "api/src")
    assert "No module named 'calc'" in home.run(target / "api/.envs/py3/bin/tool").stderr


def test_uv_runs_the_worktrees_code_and_its_sync_leaves_the_users_venv_alone(home):
    project = (
        '[project]\nname = "calc"\nversion = "1"\n[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
    )
    home.commit({"pyproject.toml": project, "src/calc/__init__.py": "N = 1\n"})
    offline = {"UV_OFFLINE": "1"}
    assert (done := home.run(UV, "sync", env=offline)).returncode == 0, done.stderr
    home.commit({})
    before, target = picture(home.repo), checkout(home)

    dependencies.link(home.repo, target)
    env = offline | dependencies.env(home.repo, target, home.env)

    home.write(target / "src/calc/__init__.py", "N = 2\n")
    assert env["UV_NO_SYNC"] == "1"
    assert home.run(UV, "run", "python", "-c", "import calc; print(calc.N)", cwd=target, env=env).stdout == "2\n"
    assert home.run(UV, "sync", "--reinstall", cwd=target, env=offline).returncode == 0
    shutil.rmtree(target)
    assert picture(home.repo) == before


def test_poetrys_venv_becomes_the_worktrees_own(home):
    home.commit({"poetry.lock": "", "src/calc/__init__.py": "N = 1\n", "tests/test_calc.py": TEST})
    mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(home.repo)).digest()).decode()[:8]
    venv = home.path / f".cache/pypoetry/virtualenvs/calc-{mark}-py3.11"
    install_editable(home, make_venv(home, venv), "pth", home.repo / "src/calc")
    target = checkout(home)

    assert dependencies.link(home.repo, target) == [".venv"]

    home.write(target / "src/calc/__init__.py", BROKEN)
    assert "ImportError: broken" in check(home, target).stderr
    assert check(home, home.repo).returncode == 0


def test_an_npm_workspace_tests_its_own_packages(home):
    manifests = {
        "package.json": {"workspaces": ["packages/*"]},
        "packages/lib/package.json": {"name": "@x/lib", "version": "1.0.0", "bin": {"say": "index.js"}},
        "packages/app/package.json": {"name": "app", "scripts": {"test": "say && node test.js"}},
    }
    home.commit(
        {name: json.dumps(manifest) for name, manifest in manifests.items()}
        | {
            "packages/lib/index.js": "#!/usr/bin/env node\nconsole.log('user')\n",
            "packages/app/test.js": "require('@x/lib'); require('far'); require('near')\n",
            ".gitignore": "node_modules/\n",
        }
    )
    install = ("npm", "install", "--offline", "--no-audit")
    assert home.run(*install).returncode == 0
    home.commit({})
    installed = ("node_modules/far/index.js", "packages/app/node_modules/near/index.js", "node_modules/.cache/old")
    write(home, home.repo, dict.fromkeys(installed, ""))
    before, target = picture(home.repo), checkout(home)

    assert dependencies.link(home.repo, target) == ["node_modules", "packages/app/node_modules"]

    assert home.git("status", "--porcelain", cwd=target) == ""
    home.write(target / "packages/lib/index.js", "#!/usr/bin/env node\nconsole.log('worker')\n")
    done = check(home, target)
    assert (done.returncode, done.stdout.count("worker\n")) == (0, 2)
    home.write(target / "node_modules/.cache/new", "")
    assert home.run(*install, cwd=target).returncode == 0
    shutil.rmtree(target)
    assert picture(home.repo) == before


def test_pnpms_store_and_yarns_cache_stay_where_they_are(home):
    home.commit({"lib/index.js": "", ".gitignore": "node_modules/\n.pnp.*\n"})
    package = home.write(home.repo / "node_modules/.pnpm/a@1/node_modules/a/cli", "echo ran").parent
    (home.repo / "node_modules/a").symlink_to(".pnpm/a@1/node_modules/a")
    shim = 'basedir=$(dirname "$0")\nsh "$basedir/../.pnpm/a@1/node_modules/a/cli"\n'
    home.write(home.repo / "node_modules/.bin/a", shim)
    places = ["./lib/", "../cache/a.zip/node_modules/a/", "./.yarn/__virtual__/b-1/2/cache/b.zip/node_modules/b/"]
    home.write(home.repo / ".pnp.data.json", json.dumps([{"packageLocation": place} for place in places]))
    target = checkout(home, "one/deeper")

    dependencies.link(home.repo, target)

    assert (target / "node_modules/a").resolve() == package and not (target / "node_modules/.pnpm").exists()
    assert home.run("sh", target / "node_modules/.bin/a").stdout == "ran\n"
    assert [entry["packageLocation"] for entry in json.loads((target / ".pnp.data.json").read_text())] == [
        "./lib/",
        "../../cache/a.zip/node_modules/a/",
        "./.yarn/__virtual__/b-1/3/cache/b.zip/node_modules/b/",
    ]


def test_generated_files_are_copied_but_no_secret_and_no_deleted_source(home):
    wanted = [
        "Cargo.lock",
        "calc.egg-info/PKG-INFO",
        "calc/_fast.cpython-311.so",
        "calc/_version.py",
        "vendor/lib/a.go",
    ]
    ignore = "Cargo.lock\n*.egg-info/\n*.so\n_version.py\nvendor/\n.env\n*.db\nbuild/\n"
    home.commit({".gitignore": ignore, "calc/__init__.py": "", "calc/version.py": "", "linked/a.py": ""})
    write(home, home.repo, dict.fromkeys([*wanted, ".env", "dev.db", "build/a.so", "linked/_version.py"], "x"))
    target = checkout(home)
    (target / "calc/version.py").unlink()
    shutil.rmtree(target / "linked")
    (target / "linked").symlink_to(home.root / "tmp")

    made = dependencies.link(home.repo, target)

    assert made == ["Cargo.lock", "calc.egg-info", "calc/_fast.cpython-311.so", "calc/_version.py", "vendor"]
    assert all((target / name).read_text() == "x" for name in wanted)
    assert not (home.root / "tmp/_version.py").exists()
    assert dependencies.link(home.repo, target) == []


def test_a_folder_outside_git_is_linked_too(tmp_path):
    root, target = tmp_path / "root", tmp_path / "copy"
    (root / "node_modules/a").mkdir(parents=True)
    target.mkdir()

    assert dependencies.link(root, target) == ["node_modules"]
    assert (target / "node_modules/a").resolve() == root / "node_modules/a"


def test_search_paths_lead_to_the_worktree_unless_only_the_user_has_the_folder(home):
    home.commit({"src/a.py": "", "bin/a": "", ".gitignore": "tools/\n"})
    home.write(home.repo / "tools/a", "")
    root, target = home.repo, checkout(home)
    (alias := home.root / "alias").symlink_to(root)
    given = {"PATH": f"{root}/bin:{root}/tools:{root}2:.", "PYTHONPATH": f"{alias}/src/", "NODE_PATH": "/elsewhere"}

    assert dependencies.env(root, target, given) == {
        "PATH": f"{target}/bin:{root}/tools:{root}2:.",
        "PYTHONPATH": f"{target}/src",
    }


def test_worktreeinclude_names_only_ignored_files(home):
    assert dependencies.included(home.repo) == []
    rules = "\ufeff.env*\r\n!.env.prod\r\nnotes.txt\r\ndata/\r\n"
    home.commit({".worktreeinclude": rules, ".gitignore": ".env*\ndata/\nnode_modules/\n*.db\n"})
    names = [".env", ".env.prod", "notes.txt", "data/a b.csv", "dev.db", "node_modules/a/.env", "new/.env", "new/a.py"]
    write(home, home.repo, dict.fromkeys(names, ""))

    assert dependencies.included(home.repo) == [".env", "data/a b.csv", "new/.env"]


def test_folders_are_known_by_name_or_by_what_they_hold(tmp_path):
    for name in ("py/pyvenv.cfg", "out/CACHEDIR.TAG", "env/settings", "node_modules/a", "dist/a"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()

    assert {path.name for path in tmp_path.iterdir() if is_dependency_folder(path)} == {"py", "node_modules"}
    assert {path.name for path in tmp_path.iterdir() if is_build_folder(path)} == {"out", "dist"}

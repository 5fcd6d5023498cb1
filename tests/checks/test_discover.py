import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.checks.discover import find_check
from tfx_plugin.state.programs import shell_line

CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"
FUNCTION = "def test_it(): pass\n"
BARE_VENV = {".venv/pyvenv.cfg": "", ".venv/bin/python": ""}
VENV = BARE_VENV | {".venv/lib/python3.12/site-packages/pytest/__init__.py": ""}


def package(script=None, scripts=(), **more):
    return {"package.json": json.dumps({"scripts": {"test": script, **dict(scripts)}, **more})}


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A project on a machine where nothing is installed."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def install(root, name):
    write(root.parent, {f"bin/{name}": ""})
    (root.parent / "bin" / name).chmod(0o755)


PROJECTS = [
    ({}, None),
    ({"Makefile": "lint test: build\n\tx\n"}, "make test"),
    ({"Makefile": ".PHONY: test\ntest := 1\ntest: A=1\nunit-test:\n\ttest : x\n# test:\n"}, None),
    ({"Makefile": "test:\n\tpytest\n"} | VENV, 'PATH="$PWD/.venv/bin:$PATH" make test'),
    (package("jest"), "npm test"),
    (package('echo "Error: no test specified" && exit 1') | {"yarn.lock": ""}, None),
    (package("echo none"), None),
    (package("echo testing && jest"), "npm test"),
    (package("jest") | {"pnpm-lock.yaml": ""}, "pnpm test"),
    (package("jest", packageManager="yarn@4.1.0") | {"package-lock.json": ""}, "yarn test"),
    (package("jest") | {"bun.lock": ""}, "bun run test"),
    (package("vitest"), "CI=true npm test"),
    (package("jest --watchAll"), "npm test -- --watchAll=false"),
    (package("jest --watchAll=false"), "npm test"),
    (package("jest --watch", {"test:ci": "jest"}), "npm run test:ci"),
    (package("node --test --watch"), None),
    (package(workspaces=["p/*"]) | under("p/a", package("jest")), "CI=true npm test --workspaces --if-present"),
    (package(workspaces=["p/*", ".", "/", 3]) | under("p/a", package()), None),
    (
        package() | {"pnpm-workspace.yaml": "packages:\n  - 'p/**'\n"} | under("p/a", package("jest")),
        "CI=true pnpm --recursive --no-bail test",
    ),
    ({"Cargo.toml": '[package]\nname = "a"\n'}, "cargo test --no-fail-fast"),
    ({"Cargo.toml": "[workspace]\n"}, "cargo test --workspace --no-fail-fast"),
    ({"go.mod": ""}, "go test ./..."),
    ({"go.work": "use (\n\t./a // one\n\t./$(b)\n)\n"}, "go test ./a/... './$(b)/...'"),
    ({"pom.xml": ""}, "mvn test"),
    ({"gradlew": ""}, "./gradlew test"),
    ({"mix.exs": ""}, "mix test"),
    ({".rspec": ""}, "bundle exec rspec"),
    ({"test_a.py": FUNCTION} | VENV, ".venv/bin/python -m pytest"),
    ({"setup.py": "", "src/a/tests/test_a.py": FUNCTION} | VENV | package(), ".venv/bin/python -m pytest"),
    ({"pytest.ini": "[pytest]\n"} | VENV, ".venv/bin/python -m pytest"),
    ({"pyproject.toml": ""} | VENV, None),
    ({"test_a.py": FUNCTION} | BARE_VENV, None),
    ({"test_a.py": "assert 1\n"}, None),
    ({"test_a.py": "assert 1\n"} | VENV, None),
    ({"tests/test_a.py": CASE} | BARE_VENV, ".venv/bin/python -m unittest discover -s tests"),
    ({"tests/test_a.py": CASE, "tests/__init__.py": ""}, "python3 -m unittest"),
]


@pytest.mark.parametrize("as_saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")], ids=["clean", "bom"])
@pytest.mark.parametrize(("files", "command"), PROJECTS)
def test_the_command_of_a_project(root, files, command, as_saved):
    write(root, {name: as_saved(text) for name, text in files.items()})

    assert find_check(root, root) == (command and (command, root))


def test_the_nearest_project_runs_with_the_tools_of_its_workspace(root):
    write(root, VENV | package("jest") | {"pnpm-lock.yaml": "", "docs/a.md": ""} | under("web", package("jest")))
    write(root, {"api/pyproject.toml": "", "api/tests/test_a.py": FUNCTION})
    write(root.parent, {"go.mod": ""})

    assert find_check(root / "web", root) == ("pnpm test", root / "web")
    assert find_check(root / "api/tests", root) == ("../.venv/bin/python -m pytest", root / "api")
    assert find_check(root / "docs", root) == ("pnpm test", root)
    assert find_check(root / "docs", root / "docs") is None


def test_python_comes_from_the_project_then_uv_then_the_active_venv_then_path(root, monkeypatch):
    write(root, {"test_a.py": FUNCTION})
    install(root, "pytest")
    assert find_check(root, root)[0] == "pytest"
    write(root.parent / "my envs", VENV)
    monkeypatch.setenv("VIRTUAL_ENV", str(root.parent / "my envs/.venv"))
    assert find_check(root, root)[0] == f"'{root.parent}/my envs/.venv/bin/python' -m pytest"
    write(root, {"uv.lock": '[[package]]\nname = "pytest"\n'})
    install(root, "uv")
    assert find_check(root, root)[0] == "uv run --frozen python -m pytest"
    write(root, VENV)
    assert find_check(root, root)[0] == ".venv/bin/python -m pytest"


def test_files_that_cannot_be_read_are_passed_over(root):
    os.mkfifo(root / "Makefile")
    (root / "Cargo.toml").mkdir()
    write(root, {"package.json": package("jest")["package.json"] + " " * 5 * 2**20, "go.mod": ""})

    assert find_check(root, root) == ("go test ./...", root)


@given(
    st.recursive(
        st.none() | st.integers() | st.text() | st.sampled_from(["jest --watch", "*", "a/**", "./", "yarn@1"]),
        lambda inner: (
            st.lists(inner)
            | st.dictionaries(st.sampled_from(["scripts", "test", "workspaces", "packageManager"]), inner)
        ),
        max_leaves=6,
    )
)
def test_no_text_of_a_manifest_reaches_the_command(manifest):
    with tempfile.TemporaryDirectory() as name:
        write(Path(name), {"package.json": json.dumps(manifest)})
        found = find_check(Path(name), Path(name))
    assert found is None or set(found[0].split()) <= {"npm", "yarn", "test", "--", "--watch=false"}


def test_a_makefile_that_calls_bare_pytest_gets_the_one_in_the_venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    script = f"#!{tmp_path}/venv/bin/python\nimport sys\nsys.path.append({sysconfig.get_path('purelib')!r})\n"
    script += "import pytest\nprint(sys.prefix)\nsys.exit(pytest.main())\n"
    write(tmp_path, {"Makefile": "test:\n\tpytest -q\n", "test_a.py": FUNCTION, "venv/bin/pytest": script})
    (tmp_path / "venv/bin/pytest").chmod(0o755)

    command, folder = find_check(tmp_path, tmp_path)

    done = subprocess.run(shell_line(command), cwd=folder, capture_output=True, text=True)
    assert "1 passed" in done.stdout and f"{tmp_path}/venv\n" in done.stdout

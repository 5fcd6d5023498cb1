"""Finding a project's test command and the environment that it runs in, by reading files only."""

import hashlib
import itertools
import json
import os
import re
import shlex
import stat
import tomllib
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfx_plugin.git.command import is_build_folder, is_dependency_folder
from tfx_plugin.state import programs
from tfx_plugin.state.files import field, names_in

# In a worktree's venv, this file lists the site-packages folders that it borrows from. Its name must sort first.
BORROWED_PACKAGES = "000-triflux.pth"

_FILE_BYTES = 4 * 2**20
_MOST_FOLDERS = 200
_MOST_TEST_FILES = 50

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_PLAIN_COMMANDS = {
    "go.mod": "go test ./...",
    "mvnw": "./mvnw test",
    "pom.xml": "mvn test",
    "gradlew": "./gradlew test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
}

_NODE_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}
_SINGLE_RUN_SCRIPTS = ("test:ci", "test:run", "test:once")
_TESTS_NOTHING = r"no test specified|^\s*(echo\b[^&;|]*(&&|;)?)?\s*(exit \d+|true|:)?\s*$"
_WATCHES = (
    r"--watch(All)?(?![\w-]|[= ]false)|\b(vitest (watch|dev)|nodemon)\b|\b(vitest|mocha|ava) ([^&;|]{0,200} )?-w\b"
)
_WATCHES_OUTSIDE_CI = r"\bvitest\b(?! run\b)|\b(react-scripts|craco|react-app-rewired) test\b"

_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt", "uv.lock")
_VENV_NAMES = (".venv", "venv", "env", ".env")
_TEST_FOLDERS = ("tests", "test")
_TEST_CASE = r"(?m)^class \w+\([^)\n]{0,200}TestCase\b"
_TEST_FUNCTION = r"(?m)^[ \t]*(async )?def test"
_PYTEST_SETTINGS = r"(?m)^\[(tool[.:])?pytest\b"


def find_check(cwd: Path, root: Path) -> tuple[str, Path] | None:
    """The test command of the nearest project from `cwd` up to `root`, and the folder to run it in."""
    folders = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)] or [root]
    chains = [folders[start:] for start in range(len(folders))]
    for chain in chains:
        if command := _project_command(chain):
            return command, chain[0]
    # Test files alone do not make a project: from inside tests/, they belong to the folder above.
    for chain in chains[1:] + chains[:1] if cwd.name in _TEST_FOLDERS else chains:
        if command := _python(chain, is_project=False):
            return command, chain[0]
    return None


def _project_command(chain: list[Path]) -> str | None:
    """`chain` is a folder and then those above it, where a workspace keeps its lock file and its venv."""
    folder = chain[0]
    names = set(names_in(str(folder)))
    makefile = next((name for name in _MAKEFILES if name in names), None)
    if makefile and _has_test_target(read_text(folder / makefile)):
        return _make(chain)
    if "package.json" in names and (command := _node(chain)):
        return command
    is_python = not names.isdisjoint(_PYTHON_PROJECT)
    if "Cargo.toml" in names and (manifest := _toml(folder / "Cargo.toml")):
        # Cargo would stop at the first test program that fails, and an old failure would hide a new one.
        return f"cargo test{' --workspace' if 'workspace' in manifest else ''} --no-fail-fast"
    if command := next((command for name, command in _PLAIN_COMMANDS.items() if name in names), None):
        return command
    if "go.work" in names and (modules := _go_modules(read_text(folder / "go.work"))):
        return shlex.join(["go", "test", *(f"{module}/..." for module in modules)])
    return _python(chain, is_project=True) if is_python else None


def _has_test_target(makefile: str) -> bool:
    rules = re.finditer(r"(?m)^(?!\t)([^:=#\n]+):(?!:*=)([^#;\n]*)", makefile)
    return any("test" in rule[1].split() and "=" not in rule[2] for rule in rules)


def _make(chain: list[Path]) -> str:
    if venv := _project_venv(chain):
        scripts = _as_typed(_interpreter(venv).parent, chain)
        if shlex.quote(scripts) == scripts:
            return f'PATH="$PWD/{scripts}:$PATH" make test'
        return f'PATH="$PWD"/{shlex.quote(scripts)}:"$PATH" make test'
    if (poetry := poetry_venv(chain[0], os.environ)) and programs.find("poetry") and not _active_venv():
        return "poetry run make test" if os.path.exists(_interpreter(poetry)) else "make test"
    return "make test"


def _go_modules(work: str) -> list[str]:
    return re.findall(r'(?m)^[ \t]*(?:use[ \t]+)?"?(\.(?:/[^\s"]+)?)"?[ \t]*(?://.*)?$', work)


def _node(chain: list[Path]) -> str | None:
    manifest, manager = _json(chain[0] / "package.json"), _node_manager(chain)
    if not (script := _script(manifest, "test")):
        return _node_workspaces(chain[0], manifest, manager)
    name, flag = "test", ""
    if _never_ends(script):
        others = (name for name in _SINGLE_RUN_SCRIPTS if (other := _script(manifest, name)) and not _never_ends(other))
        if name := next(others, ""):
            script = _script(manifest, name)
        elif flag := _single_run_flag(script):
            name = "test"
        else:
            return None
    # `bun test` is Bun's own runner, not the script.
    words = [manager, name] if name == "test" and manager != "bun" else [manager, "run", name]
    if flag:
        words += ["--", flag] if manager == "npm" else [flag]
    return ("CI=true " if re.search(_WATCHES_OUTSIDE_CI, script) else "") + " ".join(words)


def _script(manifest: object, name: str) -> str:
    script = field(manifest, "scripts", name)
    script = " ".join(script.split()) if isinstance(script, str) else ""
    return "" if re.search(_TESTS_NOTHING, script) else script


def _never_ends(script: str) -> bool:
    is_angular = re.search(r"\bng test\b", script) and not re.search(r"--no-watch|--watch[= ]false", script)
    return bool(is_angular or re.search(_WATCHES, script))


def _single_run_flag(script: str) -> str:
    """A flag reaches only the last command of a script."""
    *earlier, last = re.split(r"[&;|]+", script)
    if any(map(_never_ends, earlier)):
        return ""
    if re.search(r"\bvitest\b", last):
        return "--run"
    if re.search(r"\b(jest|ng test|react-scripts test)\b", last) and "nodemon" not in last:
        return "--watchAll=false" if "--watchAll" in last else "--watch=false"
    return ""


def _node_manager(chain: list[Path]) -> str:
    for folder in chain:
        declared = str(field(_json(folder / "package.json"), "packageManager")).partition("@")[0]
        if declared in _NODE_LOCKS.values():
            return declared
        for lock, manager in _NODE_LOCKS.items():
            if os.path.isfile(folder / lock):
                return manager
    return "npm"


def _node_workspaces(folder: Path, manifest: object, manager: str) -> str | None:
    patterns = field(manifest, "workspaces", "packages") or field(manifest, "workspaces")
    if manager == "pnpm":
        patterns = re.findall(r"""(?m)^[ \t]*- +["']?([^\s"'#]+)""", read_text(folder / "pnpm-workspace.yaml"))
    members = (
        member
        for pattern in (patterns if isinstance(patterns, list) else [])
        if isinstance(pattern, str) and re.fullmatch(r"[\w@.][\w@./*-]{0,200}", pattern) and ".." not in pattern
        for member in folder.glob(re.sub(r"\*+", "*", pattern) + "/package.json")
    )
    scripts = [_script(_json(member), "test") for member in itertools.islice(members, _MOST_FOLDERS)]
    if not any(scripts) or any(map(_never_ends, scripts)):
        return None
    if manager == "pnpm":
        return "CI=true pnpm --recursive --no-bail test"
    if manager == "yarn" and os.path.isfile(folder / ".pnp.cjs"):
        return "CI=true yarn workspaces foreach --all run test"
    # Yarn 1 cannot pass over a package that has no tests, and npm runs scripts in any node_modules layout.
    return "CI=true npm test --workspaces --if-present"


def _python(chain: list[Path], *, is_project: bool) -> str | None:
    folder = chain[0]
    files = itertools.islice(_python_test_files(folder, everywhere=is_project), _MOST_TEST_FILES)
    tests = {file: read_text(file) for file in files}
    cases = [file for file, text in tests.items() if file.name.startswith("test") and re.search(_TEST_CASE, text)]
    suits_pytest = (
        cases
        or any(re.search(_TEST_FUNCTION, text) for text in tests.values())
        or (is_project and any(re.search(_PYTEST_SETTINGS, read_text(folder / name)) for name in _PYTHON_PROJECT[:5]))
    )
    if not suits_pytest:
        return None
    python, pytest = _python_commands(chain)
    if pytest or not cases:
        return pytest
    # unittest looks only into folders that are packages.
    start = cases[0].parent
    while start != folder and os.path.isfile(start / "__init__.py"):
        start = start.parent
    where = "" if start == folder else f" discover -s {shlex.quote(start.relative_to(folder).as_posix())}"
    return f"{python} -m unittest{where}"


def _python_test_files(top: Path, *, everywhere: bool) -> Iterator[Path]:
    waiting = deque([top])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        for entry in entries(folder):
            if re.fullmatch(r"test.*\.py|.*_test\.py", entry.name):
                yield folder / entry.name
            elif entry.is_dir(follow_symlinks=False) and entry.name in _TEST_FOLDERS:
                waiting.appendleft(folder / entry.name)
            elif entry.is_dir(follow_symlinks=False) and (everywhere or folder != top) and entry.name[0] != ".":
                path = folder / entry.name
                if len(waiting) < _MOST_FOLDERS and not (is_dependency_folder(path) or is_build_folder(path)):
                    waiting.append(path)


def _python_commands(chain: list[Path]) -> tuple[str, str | None]:
    """How to start the project's Python, and its pytest if it has one."""
    venv = _project_venv(chain)
    lock = next((folder / "uv.lock" for folder in chain if os.path.isfile(folder / "uv.lock")), None)
    if lock and not (venv and _has_pytest(venv)) and programs.find("uv"):
        if '\nname = "pytest"\n' in read_text(lock):
            return "uv run --frozen python", "uv run --frozen python -m pytest"
        if not venv:
            return "uv run --frozen python", None
    poetry = None if venv or _active_venv() else poetry_venv(chain[0], os.environ)
    if venv := venv or _active_venv() or poetry:
        by_path = shlex.quote(_as_typed(_interpreter(venv), chain))
        python = "poetry run python" if poetry and programs.find("poetry") else by_path
        return python, f"{python} -m pytest" if _has_pytest(venv) else None
    python = "python3" if programs.find("python3") or not programs.find("python") else "python"
    program, pytest = programs.find(python), programs.find("pytest")
    if program and _has_pytest(Path(program).parent.parent):
        return python, f"{python} -m pytest"
    if pytest and program and os.path.dirname(pytest) == os.path.dirname(program):
        return python, f"{python} -m pytest"
    return python, pytest and "pytest"


def _project_venv(chain: list[Path]) -> Path | None:
    venvs = (folder / name for folder in chain for name in _VENV_NAMES)
    return next((venv for venv in venvs if is_venv(venv) and os.path.exists(_interpreter(venv))), None)


def _active_venv() -> Path | None:
    # Conda activates its base environment in every shell, whatever the project.
    conda = None if os.environ.get("CONDA_DEFAULT_ENV") == "base" else os.environ.get("CONDA_PREFIX")
    venvs = (Path(name) for name in (os.environ.get("VIRTUAL_ENV"), conda) if name and os.path.isabs(name))
    return next((venv for venv in venvs if os.path.exists(_interpreter(venv))), None)


def _as_typed(path: Path, chain: list[Path]) -> str:
    """Relative inside the tree, so that the same command runs in a worktree."""
    return Path(os.path.relpath(path, chain[0]) if path.is_relative_to(chain[-1]) else path).as_posix()


def _interpreter(venv: Path) -> Path:
    on_windows = (venv / "Scripts/python.exe", venv / "python.exe")
    return next(filter(os.path.exists, on_windows), venv / "bin/python")


def _has_pytest(venv: Path) -> bool:
    sites, settings = site_packages(venv), read_text(venv / "pyvenv.cfg")
    sites += [Path(line) for site in sites for line in read_text(site / BORROWED_PACKAGES).splitlines()]
    if "include-system-site-packages = true" in settings and (home := re.search(r"(?m)^home = (.+)", settings)):
        sites += site_packages(Path(home[1]).parent)
    return any(os.path.isdir(site / "pytest") for site in sites)


def is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def site_packages(prefix: Path) -> list[Path]:
    versions = [name for name in names_in(str(prefix / "lib")) if name.startswith(("python", "pypy"))]
    sites = [prefix / "lib" / version / name for version in versions for name in ("site-packages", "dist-packages")]
    return list(filter(os.path.isdir, [*sites, prefix / "Lib/site-packages"]))


def poetry_venv(project: Path, env: Mapping[str, str]) -> Path | None:
    """The venv that Poetry keeps outside a project. Its name holds a hash of the project's path."""
    if not os.path.isfile(project / "poetry.lock") and not field(_toml(project / "pyproject.toml"), "tool", "poetry"):
        return None
    import base64

    digest = hashlib.sha256(os.fsencode(os.path.normcase(os.path.realpath(project)))).digest()
    mark = f"-{base64.urlsafe_b64encode(digest).decode()[:8]}"
    for store in _poetry_stores(project, env):
        if found := [name for name in names_in(str(store)) if f"{mark}-py" in name and is_venv(store / name)]:
            base = found[0].rpartition("-py")[0]
            chosen = f"{base}-py{field(_toml(store / 'envs.toml'), base, 'minor')}"
            return store / (chosen if chosen in found else max(found, key=lambda name: (len(name), name)))
    return None


def _poetry_stores(project: Path, env: Mapping[str, str]) -> list[Path]:
    home = Path(env.get("HOME") or Path.home())
    config_folders = (
        env.get("POETRY_CONFIG_DIR")
        or Path(env.get("XDG_CONFIG_HOME") or env.get("APPDATA") or home / ".config", "pypoetry"),
        home / "Library/Application Support/pypoetry",
    )
    settings = [_toml(project / "poetry.toml"), *(_toml(Path(folder, "config.toml")) for folder in config_folders)]
    caches = [
        env.get("POETRY_CACHE_DIR"),
        *(field(table, "cache-dir") for table in settings),
        Path(env.get("XDG_CACHE_HOME") or home / ".cache", "pypoetry"),
        home / "Library/Caches/pypoetry",
        env.get("LOCALAPPDATA") and Path(env["LOCALAPPDATA"], "pypoetry/Cache"),
    ]
    stores = [env.get("POETRY_VIRTUALENVS_PATH"), *(field(table, "virtualenvs", "path") for table in settings)]
    return [
        project / os.path.expanduser(str(store).replace("{cache-dir}", str(cache)).replace("{project-dir}", "."))
        for store in filter(None, [*stores, "{cache-dir}/virtualenvs"])
        for cache in filter(None, caches)
        if "\0" not in f"{store}{cache}"
    ]


def entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return sorted(listing, key=lambda entry: entry.name)
    except OSError:
        return []


def read_text(path: Path) -> str:
    """Empty for what is missing, unreadable, huge or not a file: a named pipe would never answer."""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size <= _FILE_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    except OSError:
        pass
    return ""


def _json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError):
        return None


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError):
        return {}

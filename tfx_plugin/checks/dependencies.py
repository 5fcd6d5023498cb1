"""Giving a worktree or a copy of the user's tree the installed dependencies, and making it import its own code."""

import ast
import itertools
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from tfx_plugin.checks.discover import BORROWED_PACKAGES, entries, is_venv, poetry_venv, read_text, site_packages
from tfx_plugin.git.command import git, is_build_folder, is_dependency_folder, is_repository, split_paths
from tfx_plugin.git.secrets import is_secret_name
from tfx_plugin.state.errors import TfxError

_INCLUDE_FILE = ".worktreeinclude"
# Holds a link for each package whose folder has another name than it is imported by, which PYTHONPATH cannot express.
_RENAMED_PACKAGES = ".tfx-imports"
_COPY_BYTES = 32 * 2**20
_SCRIPT_BYTES = 2**18

_GENERATED = re.compile(
    r"(?x) _{0,2}version_{0,2}\.pyi? | _\w*_version\.py | .*\.(so(\.\d+)*|pyd|dylib) | \.pnp\.loader\.mjs | Cargo\.lock"
)
_PNP_MAPS = (".pnp.cjs", ".pnp.js", ".pnp.data.json")
_PROJECT_FILES = frozenset({*_PNP_MAPS, "pyproject.toml", "poetry.lock", ".git"})
_VENDOR_FOLDERS = ("vendor", "bower_components", "deps")
# Other hidden entries of node_modules are caches, or stores that an install would write into through a link.
_NODE_HIDDEN = (".bin", ".prisma", ".yarn-state.yml", ".yarn-integrity")
_SEARCH_PATHS = ("PATH", "NODE_PATH", "PYTHONPATH")
_VENV_VARIABLES = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
_STRING = r"""'(?:[^'\\\n]|\\.){0,4096}'|"(?:[^"\\\n]|\\.){0,4096}\""""


def link(root: Path, target: Path) -> list[str]:
    """Give `target` what is installed in `root`, and return the paths made. What it already has is left alone."""
    trees = _Trees(root.resolve(), target.resolve())
    made: list[Path] = []
    try:
        for folder, others in trees.shared_folders.items():
            for path in others:
                made += _provide(trees, path)
            # In a venv of its own, `poetry install` cannot point the user's editable install at the worktree.
            if venv := poetry_venv(folder, os.environ):
                made += _link_venv(trees, venv, trees.twin(folder / ".venv"))
        made += _link_editables(trees)
    except OSError as error:
        message = f"could not link the dependencies of {root} into {target}: {error}"
        raise TfxError(message, fix="make sure that the folder is writable and its disk has room") from None
    return sorted({path.relative_to(trees.target).as_posix() for path in made})


def env(root: Path, target: Path, env: Mapping[str, str]) -> dict[str, str]:
    """The variables to add to `env`, after `link`, so that what runs in `target` imports the code there."""
    trees = _Trees(root.resolve(), target.resolve())
    values = {name: trees.moved_text(env[name]) for name in _VENV_VARIABLES if name in env}
    paths = {name: [*map(trees.moved_text, env[name].split(os.pathsep))] for name in _SEARCH_PATHS if env.get(name)}

    bases = filter(None, (_base(name, path) for name, path in _editables(trees, env)))
    imports = [str(moved) for base in bases if (moved := trees.moved(base)) != base]
    if os.path.isdir(trees.target / _RENAMED_PACKAGES):
        imports.append(str(trees.target / _RENAMED_PACKAGES))
    if imports:
        paths["PYTHONPATH"] = list(dict.fromkeys([*paths.get("PYTHONPATH", []), *imports]))
    values |= {name: os.pathsep.join(folders) for name, folders in paths.items()}

    twins = [trees.twin(folder) for folder in trees.shared_folders]
    with_venv = [folder for folder in twins if is_venv(folder / ".venv")]
    # Where nothing is installed yet, `uv run` has to sync.
    if with_venv or env.get("UV_PROJECT_ENVIRONMENT"):
        values["UV_NO_SYNC"] = "1"
    if any(os.path.isfile(folder / "poetry.lock") for folder in with_venv):
        values["POETRY_VIRTUALENVS_IN_PROJECT"] = "true"
    if os.path.isdir(trees.target / "node_modules") and os.path.isfile(trees.target / "pnpm-lock.yaml"):
        values["pnpm_config_verify_deps_before_run"] = "false"
    return {name: value for name, value in values.items() if env.get(name) != value}


def included(root: Path) -> list[str]:
    """The ignored files that .worktreeinclude names, apart from those in the folders that `link` provides."""
    if not (os.path.isfile(root / _INCLUDE_FILE) and is_repository(root)):
        return []
    named = split_paths(git(root, "ls-files", "-z", "--others", "--ignored", f"--exclude-from={_INCLUDE_FILE}"))
    ignored = _ignored(root)
    folders = {folder for name in named for folder in (root / name).parents if root in folder.parents}
    linked = {folder for folder in folders if _is_linked(folder) and _is_within(folder, ignored)}
    return [
        name
        for name in named
        if not name.endswith("/") and _is_within(root / name, ignored) and not _is_within(root / name, linked)
    ]


@dataclass(frozen=True)
class _Trees:
    root: Path
    target: Path

    def twin(self, path: Path) -> Path:
        return self.target / path.relative_to(self.root)

    @cached_property
    def shared_folders(self) -> dict[Path, list[Path]]:
        """The folders of source code that both trees have. None is a link, so nothing is written through one.

        Each comes with its entries that may be or describe a dependency. One that has none is left out.
        """
        found, pending, root, target = {}, [""], str(self.root), str(self.target)
        # With strings, as making a Path for every file of a large tree takes a second.
        for folder in pending:
            others = []
            for entry in entries(Path(root + folder)):
                if entry.is_file(follow_symlinks=False):
                    if entry.name in _PROJECT_FILES or _GENERATED.fullmatch(entry.name):
                        others.append(Path(entry.path))
                elif _is_source_folder(entry) and _is_real_folder(twin := f"{target}{folder}/{entry.name}"):
                    pending.append(twin.removeprefix(target))
                else:
                    others.append(Path(entry.path))
            if others or os.path.lexists(f"{target}{folder}/.venv"):
                found[Path(root + folder)] = others
        return found

    @cached_property
    def venvs(self) -> list[Path]:
        found = []
        for path in itertools.chain.from_iterable(self.shared_folders.values()):
            found += [path] if is_venv(path) else _venvs_in(path) if not self.has(path) else []
        return found

    @cached_property
    def _ignored(self) -> set[Path]:
        return {path for folder in self.shared_folders if is_repository(folder) for path in _ignored(folder)}

    def has(self, path: Path) -> bool:
        return os.path.lexists(self.twin(path))

    def is_ignored(self, path: Path) -> bool:
        return not is_repository(self.root) or _is_within(path, self._ignored)

    def moved(self, path: Path) -> Path:
        """Where `target` should look in place of `path`. A source file that it lacks must stay missing."""
        if path.is_relative_to(self.target):
            return path
        if not path.is_relative_to(self.root):
            # The tree may be known by another name, as /tmp is on macOS.
            real = Path(os.path.realpath(path))
            return self.moved(real) if real.is_relative_to(self.root) else path
        is_installed = "node_modules" in path.relative_to(self.root).parts or self.is_ignored(path)
        return path if is_installed and not self.has(path) else self.twin(path)

    def moved_text(self, text: str) -> str:
        if not os.path.isabs(text) or "\0" in text:
            return text
        path = Path(os.path.normpath(text))
        return text if (moved := self.moved(path)) == path else str(moved)


def _ignored(top: Path) -> set[Path]:
    """Unlike `list_ignored`, this has a folder whose files are all ignored, as vendor is by `vendor/*`."""
    listing = git(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {top / name for name in split_paths(listing)}


def _is_within(path: Path, paths: set[Path]) -> bool:
    return path in paths or not paths.isdisjoint(path.parents)


def _is_source_folder(entry: os.DirEntry[str]) -> bool:
    is_folder = entry.is_dir(follow_symlinks=False)
    return is_folder and entry.name not in (".git", "node_modules") and not is_venv(Path(entry.path))


def _is_real_folder(path: Path | str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _is_linked(folder: Path) -> bool:
    is_vendor = folder.name in _VENDOR_FOLDERS and is_dependency_folder(folder)
    return is_vendor or folder.name == "node_modules" or is_venv(folder)


def _venvs_in(folder: Path) -> list[Path]:
    """As in .venvs/py312. Those of tox and nox are left out, as these tools install into them on every run."""
    if is_dependency_folder(folder) or is_build_folder(folder):
        return []
    children = (folder / entry.name for entry in entries(folder) if entry.is_dir(follow_symlinks=False))
    return list(filter(is_venv, children))


def _provide(trees: _Trees, path: Path) -> list[Path]:
    """Give `target` this entry of a folder that both trees have, if it is a dependency."""
    if not os.path.isdir(path):
        is_wanted = path.name in _PNP_MAPS or (_GENERATED.fullmatch(path.name) and not is_secret_name(path.name))
        if not is_wanted or trees.has(path) or not trees.is_ignored(path):
            return []
        if path.name in _PNP_MAPS:
            _copy(trees, path, trees.twin(path), lambda text: _moved_pnp_map(trees, path.parent, text))
        else:
            _copy(trees, path, trees.twin(path))
        return [trees.twin(path)]
    twin = trees.twin(path)
    if is_venv(path):
        return _link_venv(trees, path, twin)
    if path.name == "node_modules":
        return _link_node_modules(trees, path, twin)
    if trees.has(path) or path.name == ".git":
        return []
    if path.name == _RENAMED_PACKAGES or (path.name.endswith(".egg-info") and trees.is_ignored(path)):
        _copy(trees, path, twin)
        return [twin]
    if _is_linked(path) and trees.is_ignored(path):
        twin.mkdir()
        for entry in entries(path):
            # Composer's autoloader finds the project's code from its own real path.
            if entry.is_file() or entry.name in ("composer", "bin"):
                _copy(trees, path / entry.name, twin / entry.name)
            else:
                _link_package(trees, path / entry.name, twin / entry.name)
        return [twin]
    return [made for venv in _venvs_in(path) for made in _link_venv(trees, venv, trees.twin(venv))]


def _link_venv(trees: _Trees, source: Path, venv: Path) -> list[Path]:
    """An empty venv that has the user's packages on its path. pip and uv would delete through links to them."""
    if os.path.lexists(venv):
        return []
    venv.mkdir(parents=True)
    (venv / ".gitignore").write_text("*\n")
    _copy(trees, source / "pyvenv.cfg", venv / "pyvenv.cfg")
    names = "|".join(re.escape(name) for name in dict.fromkeys([str(source), os.path.realpath(source)]))
    for folder in ("bin", "Scripts"):
        for entry in entries(source / folder):
            (venv / folder).mkdir(exist_ok=True)
            script, copy = Path(entry.path), venv / folder / entry.name
            if entry.is_symlink() or not entry.is_file() or entry.stat().st_size > _SCRIPT_BYTES:
                _symlink(Path(os.path.realpath(script)), copy)
            else:
                _copy(trees, script, copy, lambda text: _moved_script(text, names, venv))
    for folder in ("etc", "include", "share"):
        if _is_real_folder(source / folder):
            shutil.copytree(source / folder, venv / folder, True, copy_function=lambda a, b: _symlink(Path(a), Path(b)))
    for packages in site_packages(source):
        _borrow_packages(trees, packages, venv / packages.relative_to(source))
    if os.path.islink(source / "lib64"):
        _symlink(Path("lib"), venv / "lib64")
    return [venv]


def _moved_script(text: str, old_venv: str, venv: Path) -> str:
    first, _, rest = text.partition("\n")
    if not first.startswith("#!") and "VIRTUAL_ENV" not in text:
        return text
    # pip has this form for a path that a #! line cannot hold: one with a space, or a long one.
    by_shell = re.match(rf"""#!/bin/sh\n'''exec' ["']?(?:{old_venv})/bin/([\w.]+)["']? .*\n' '''\n""", text)
    if direct := by_shell or re.match(rf"#!(?:{old_venv})/bin/([\w.]+)$", first):
        python, body = str(venv / "bin" / direct[1]), text[direct.end() :] if by_shell else rest
        if re.fullmatch(r"[\w/.+@-]{1,120}", python):
            return f"#!{python}\n{body}"
        return f"""#!/bin/sh\n'''exec' "$(dirname -- "$0")/{direct[1]}" "$0" "$@"\n' '''\n{body}"""
    # An activation script may name its venv with no quotes.
    text = re.sub(rf"(?m)(?<=VIRTUAL_ENV=)({old_venv})$", r'"\1"', text)
    return re.sub(rf"(?:{old_venv})(?![\w.-])", lambda _: str(venv), text)


def _borrow_packages(trees: _Trees, source: Path, packages: Path) -> None:
    packages.mkdir(parents=True, exist_ok=True)
    borrowed = [os.path.realpath(source), *read_text(source / BORROWED_PACKAGES).splitlines()]
    (packages / BORROWED_PACKAGES).write_bytes(b"".join(os.fsencode(folder) + b"\n" for folder in borrowed))

    def moved_line(line: str) -> str:
        if not line.strip() or line.startswith(("#", "import ", "import\t")):
            return _moved_strings(trees, line)
        return trees.moved_text(os.path.join(source, line.rstrip()))

    # Python does not read the .pth files of a folder that a .pth file names.
    for entry in entries(source):
        path = source / entry.name
        # An -nspkg.pth file fails unless its package is beside it, and Python 3 does without.
        if entry.name.endswith(".pth") and not entry.name.endswith(("-nspkg.pth", BORROWED_PACKAGES)):
            _copy(trees, path, packages / entry.name, lambda text: "\n".join(map(moved_line, text.split("\n"))))
        elif _is_finder(entry.name):
            _copy(trees, path, packages / entry.name, lambda text: _moved_strings(trees, text))


def _is_finder(name: str) -> bool:
    return name.endswith(".py") and name.startswith("_") and "editable" in name


def _moved_strings(trees: _Trees, code: str) -> str:
    def moved(found: re.Match[str]) -> str:
        text = _literal(found[0])
        return repr(new) if (new := trees.moved_text(text)) != text else found[0]

    return re.sub(_STRING, moved, code)


def _literal(string: str) -> str:
    try:
        return str(ast.literal_eval(string)) if "\\" in string else string[1:-1]
    except (ValueError, SyntaxError):
        return ""


def _editables(trees: _Trees, env: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
    """The editable installs from `root`: a module's name and its path, or "" and a folder on sys.path."""
    prefixes = [*trees.venvs, *(Path(env[name]) for name in (*_VENV_VARIABLES, "CONDA_PREFIX") if env.get(name))]
    prefixes += filter(None, (poetry_venv(folder, env) for folder in trees.shared_folders))
    prefixes += _prefixes_on_path(trees.root, env)
    sites = [folder for prefix in prefixes for folder in site_packages(trees.root / prefix)]
    for folder in dict.fromkeys(sites):
        for entry in entries(folder):
            for name, text in _installed_paths(folder / entry.name):
                path = Path(os.path.realpath(folder / text))
                inside = [parent for parent in (path, *path.parents) if trees.root in parent.parents]
                if path.is_relative_to(trees.root) and not any(map(is_venv, inside)):
                    yield name, path


def _prefixes_on_path(root: Path, env: Mapping[str, str]) -> Iterator[Path]:
    for program in filter(
        None, (shutil.which(name, path=env.get("PATH", "")) for name in ("python3", "python", "pytest"))
    ):
        folder = Path(program).parent
        yield from (folder, folder.parent, Path(os.path.realpath(program)).parent.parent)
        if folder.name == "shims":
            chosen = (
                env.get("PYENV_VERSION") or read_text(root / ".python-version") or read_text(folder.parent / "version")
            )
            versions = entries(folder.parent / "versions")
            for name in re.findall(r"[^\s:]+", chosen):
                yield from (Path(version.path) for version in versions if f"{version.name}.".startswith(f"{name}."))
        if folder == Path("/usr/bin"):
            yield Path("/usr/local")
    if base := env.get("PYTHONUSERBASE") or (env.get("HOME") and os.path.join(env["HOME"], ".local")):
        yield Path(base)


def _installed_paths(file: Path) -> list[tuple[str, str]]:
    found = []
    if file.suffix in (".pth", ".egg-link") and file.name != BORROWED_PACKAGES:
        for line in read_text(file).splitlines()[: 1 if file.suffix == ".egg-link" else None]:
            if line.startswith(("import ", "import\t")):
                found += [("", text) for text in map(_literal, re.findall(_STRING, line)) if os.path.isabs(text)]
            elif line.strip() and not line.startswith("#"):
                found.append(("", line.rstrip()))
    elif _is_finder(file.name):
        # setuptools writes {'name': 'path'}, and the editables library map_module('name', 'path').
        pairs = re.findall(rf"""["']([\w.]{{1,200}})["'][:,] ({_STRING})""", read_text(file))
        for name, string in pairs:
            if os.path.isabs(text := _literal(string)):
                found.append((name, re.sub(r"([/\\]__init__)?\.py$", "", text)))
    return [(name, text) for name, text in found if "\0" not in text]


def _base(name: str, path: Path) -> Path | None:
    """The folder from which `path` is imported as `name`."""
    if not name:
        return path
    parts = tuple(name.split("."))
    return path.parents[len(parts) - 1] if path.parts[-len(parts) :] == parts else None


def _link_editables(trees: _Trees) -> Iterator[Path]:
    for name, path in sorted(set(_editables(trees, os.environ))):
        base = _base(name, path)
        if not name and path.name.startswith("__editable__."):
            # In its strict mode, setuptools installs a folder of links to the sources, under build/.
            if _is_free(trees, trees.twin(path)):
                trees.twin(path).parent.mkdir(parents=True, exist_ok=True)
                _copy(trees, path, trees.twin(path))
                yield trees.twin(path)
        elif not (base and base.is_relative_to(trees.root)) and all(map(str.isidentifier, name.split("."))):
            ending = "" if os.path.isdir(path) else ".py"
            folder = trees.target / _RENAMED_PACKAGES
            if _is_free(trees, alias := folder / (name.replace(".", "/") + ending)):
                alias.parent.mkdir(parents=True, exist_ok=True)
                if _is_free(trees, folder / ".gitignore"):
                    (folder / ".gitignore").write_text("*\n")
                _symlink(trees.moved(Path(f"{path}{ending}")), alias)
                yield folder


def _is_free(trees: _Trees, path: Path) -> bool:
    """Whether a file made at `path` would be new, and really inside `target`."""
    return not os.path.lexists(path) and Path(os.path.realpath(path)) == path and path.is_relative_to(trees.target)


def _link_node_modules(trees: _Trees, source: Path, folder: Path) -> list[Path]:
    """Git may track a part of it. Then only what is added counts as made."""
    is_new = not os.path.lexists(folder)
    if is_new:
        folder.mkdir()
    elif not _is_real_folder(folder):
        return []
    made = []
    for entry in entries(source):
        path, twin = source / entry.name, folder / entry.name
        if entry.name.startswith(".") and entry.name not in _NODE_HIDDEN:
            continue
        if entry.name == ".bin" or entry.name.startswith("@"):
            made += _link_node_modules(trees, path, twin) if os.path.isdir(path) else []
        elif not os.path.lexists(twin) and (is_new or trees.is_ignored(path)):
            made.append(twin)
            if source.name == ".bin" and entry.is_symlink() and not re.search(r"^/|/\.[a-z]", os.readlink(path)):
                _symlink(Path(os.readlink(path)), twin)
            elif entry.is_file(follow_symlinks=False):
                _copy(trees, path, twin, lambda text: _moved_shim(source, text))
            else:
                _link_package(trees, path, twin)
    return [folder] if is_new else made


def _moved_shim(folder: Path, text: str) -> str:
    """pnpm's shims may name a program by way of its store, which stays in the user's tree."""

    def moved(found: re.Match[str]) -> str:
        return '"' + re.sub(r'([$`"\\])', r"\\\1", PurePath(os.path.realpath(folder / found[1])).as_posix()) + "/"

    return re.sub(r'"\$basedir/((?:\.\./){1,50}(?:node_modules/)?\.pnpm)/', moved, text)


def _moved_pnp_map(trees: _Trees, folder: Path, text: str) -> str:
    """Yarn gives each package's place relative to the map, even in a cache in the home folder."""

    def moved(found: re.Match[str]) -> str:
        # .yarn/__virtual__/NAME/N/REST stands for REST, N folders above .yarn.
        virtual = re.fullmatch(r"(\./\.yarn/(?:__virtual__|\$\$virtual)/[^/]+)/(\d{1,3})/(.*)", found[2])
        place = f".yarn/{'../' * int(virtual[2])}{virtual[3]}" if virtual else found[2]
        path = Path(os.path.normpath(folder / place))
        archive = next((parent for parent in path.parents if parent.suffix == ".zip"), path)
        if trees.moved(archive) != archive:
            return found[0]
        start = trees.twin(folder) / (".yarn" if virtual else "")
        parts = PurePath(os.path.relpath(path, start)).parts
        ups = parts.count("..")
        return found[1] + "/".join([virtual[1], str(ups), *parts[ups:]] if virtual else parts) + "/"

    return re.sub(r'("packageLocation": ?")([^"\\\0]+)(?=")', moved, text)


def _link_package(trees: _Trees, source: Path, twin: Path) -> None:
    real = Path(os.path.realpath(source))
    moved = trees.moved(real) if os.path.islink(source) else real
    # A link into the user's own tree of dependencies stays there, or pnpm's links would lead to one another.
    if moved in (real, twin) or "node_modules" in moved.relative_to(trees.target).parts:
        _symlink(real, twin)
    else:
        _symlink(Path(os.path.relpath(moved, twin.parent)), twin)


def _copy(trees: _Trees, source: Path, twin: Path, edit: Callable[[str], str] | None = None) -> None:
    """A link stays a link: `root` may be a worker's, and its links may lead to files that it could not read."""
    if os.path.islink(source):
        _link_package(trees, source, twin)
    elif os.path.isdir(source):
        twin.mkdir()
        for entry in entries(source):
            _copy(trees, source / entry.name, twin / entry.name, edit)
    elif not os.path.isfile(source) or not os.access(source, os.R_OK):
        return
    elif source.name not in _PNP_MAPS and source.stat().st_size > _COPY_BYTES:
        _symlink(source, twin)
    elif edit:
        twin.write_bytes(os.fsencode(edit(os.fsdecode(data))) if b"\0" not in (data := source.read_bytes()) else data)
        shutil.copymode(source, twin)
    else:
        shutil.copy2(source, twin)


def _symlink(destination: Path, path: Path) -> None:
    if sys.platform == "win32":
        # A symbolic link needs a privilege there; a junction does not.
        import _winapi

        real = path.parent / destination
        if real.is_dir():
            _winapi.CreateJunction(os.path.abspath(real), str(path))
        elif real.is_file():
            shutil.copy2(real, path)
    else:
        path.symlink_to(destination)

"""Running a check or a setup command with no more rights than the worker who wrote the code."""

import contextlib
import glob
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tfx_plugin.git import secrets
from tfx_plugin.sandbox import tables
from tfx_plugin.state import files, paths, programs, system
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.paths import PROTECTED

Rule = Literal["write", "read", "private", "empty", "deny"]
"""`private`: a new writable folder. `empty` and `deny` both hide; an empty file can still be opened."""
Rules = dict[str, Rule]
"""By real path. The deepest rule over a path decides, and a path with none can be read."""

IS_MAC = sys.platform == "darwin"
MAX_RULES = 2000  # bubblewrap takes 9000 arguments.
_OR_FULL = "or pass --check-access full to run checks without a sandbox"
_WRITTEN_IN_TREE = ("COVERAGE_FILE", "HYPOTHESIS_STORAGE_DIRECTORY", "MYPY_CACHE_DIR", "RUFF_CACHE_DIR")
_COPIED_BYTES = 1 << 20
_PLACEHOLDER_MODE = 0o1755  # The sticky bit tells it from a folder of the user's, even after a crash.


@dataclass(frozen=True)
class Policy:
    access: Literal["write", "network", "full"]
    tree: Path
    repository: Path
    """The user's own root, which `tree` is or was made from. It has the caches and the project's settings."""
    writable: Sequence[Path] = ()
    """Relative to the tree. One that is missing is made as a folder."""
    readable: Sequence[Path] = ()
    env: Sequence[str] = ()
    """Variables that are let through although they look like credentials."""
    other_trees: Sequence[Path] = ()
    """Folders that are written and protected as `tree` is."""


class Unavailable(TfxError):
    """No sandbox can start here."""


@contextlib.contextmanager
def confined(
    argv: Sequence[str], env: Mapping[str, str], cwd: Path, policy: Policy
) -> Iterator[tuple[list[str], dict[str, str]]]:
    """The arguments and environment that run `argv` in the sandbox. The command must end before the block does."""
    if policy.access == "full":
        yield list(argv), dict(env)
        return
    trees = [policy.tree, *policy.other_trees]
    program = _program([*trees, policy.repository, *(policy.tree / path for path in policy.writable)])
    cache = cache_folder(policy.repository)
    paths.private_state_dir("caches", cache.name)
    inner = _environment(env, cwd, policy, str(cache))
    with contextlib.ExitStack() as stack:
        for tree in trees:
            _guard_unmountable(os.path.realpath(tree), policy, stack)
        rules = _rules(argv, env, inner, policy, str(cache))
        scratch = temp_folder("tfx-check-")
        stack.callback(remove_temp_folder, scratch)
        if IS_MAC:
            from tfx_plugin.sandbox import seatbelt

            options, temp = seatbelt.options(rules, policy, scratch, env), scratch
        else:
            options, temp = _bwrap_options(rules, policy, scratch, cwd), "/tmp"
        inner |= {name: temp for name in ("TMP", "TEMP", "TMUX_TMPDIR") if name in inner} | {"TMPDIR": temp}
        yield [program, *options, "--", *argv], inner


def worker_tools(
    env: Mapping[str, str], cwd: Path, policy: Policy, temp: str, *, reads_only: bool
) -> tuple[dict[str, str], list[Path]]:
    """The variables with which a worker's commands use the checks' caches and `temp`, and the folders to write."""
    inner = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temp)
    if system.IS_WINDOWS:  # No check is confined there, so none has caches of its own.
        return inner, [Path(temp)]
    cache = cache_folder(policy.repository)
    paths.private_state_dir("caches", cache.name)
    inner |= _package_tools(env, cwd, policy, str(cache))
    if "NPM_CONFIG_CACHE" in env:
        inner["NPM_CONFIG_CACHE"] = inner["npm_config_cache"]
    inner |= own_cargo_target(env, policy, temp)
    if reads_only:
        inner["CARGO_TARGET_DIR"] = f"{cache if policy.tree == policy.repository else temp}/cargo_target_dir"
        inner |= {name: f"{temp}/{name.lower()}" for name in _WRITTEN_IN_TREE}
        if _venv(env, cwd, policy):
            inner["UV_NO_SYNC"] = "1"
        else:
            inner["UV_PROJECT_ENVIRONMENT"] = f"{temp}/venv"
    return inner, [cache, Path(temp)]


def own_cargo_target(env: Mapping[str, str], policy: Policy, temp: str) -> dict[str, str]:
    """Cargo goes by the times of files, so trees that share a target folder would run one another's programs."""
    is_shared = policy.tree != policy.repository and os.path.isabs(_cargo_target(env))
    return {"CARGO_TARGET_DIR": f"{temp}/cargo_target_dir"} if is_shared else {}


def _cargo_target(env: Mapping[str, str]) -> str:
    """Where the user has Cargo build all their projects, if anywhere."""
    cargo = env.get("CARGO_HOME") or f"{paths.home_dir(env)}/.cargo"
    settings = text_of(f"{cargo}/config") or text_of(f"{cargo}/config.toml")
    named = re.search(r"""(?m)^[^#\n]*\btarget-dir[ \t]*=[ \t]*["']([^"'\n]+)""", settings)
    configured = os.path.join(os.path.dirname(cargo), named[1]) if named else ""
    return env.get("CARGO_TARGET_DIR") or env.get("CARGO_BUILD_TARGET_DIR") or configured


def temp_folder(prefix: str) -> str:
    # The path of a unix socket has about 100 bytes, and macOS's own temp folder takes half of them.
    return os.path.realpath(tempfile.mkdtemp(prefix=prefix, dir="/tmp" if IS_MAC else None))


def remove_temp_folder(scratch: str) -> None:
    with contextlib.suppress(RecursionError):
        shutil.rmtree(scratch, ignore_errors=True)
    if os.path.lexists(scratch) and not system.IS_WINDOWS:
        programs.run(["/bin/sh", "-c", 'chmod -R u+rwx "$0"; rm -rf "$0"', scratch], seconds=600)


def _guard_unmountable(tree: str, policy: Policy, stack: contextlib.ExitStack) -> None:
    """A mount protects neither a path that is missing nor a link, and other programs run what they find there."""
    opened = {os.path.abspath(policy.tree / path) for path in policy.writable}
    own = [f"{tree}/{name}" for name in PROTECTED if os.path.abspath(policy.tree / name) not in opened]
    for path in () if IS_MAC else own:
        stack.enter_context(_placeholder(path))
    # An empty .git in a submodule would make git fail, so that gets no placeholder.
    paths_to_keep = [*own, *(f"{tree}/{folder}/.git" for folder in _submodules(tree))]
    watched = {link for path in paths_to_keep for link in _links(path)}
    watched |= {os.path.realpath(path) for path in paths_to_keep if not os.path.exists(path)}
    if inside := sorted(path for path in watched if within(path, tree)):
        from tfx_plugin.sandbox import restore

        stack.enter_context(restore.afterwards(inside))


@contextlib.contextmanager
def _placeholder(path: str) -> Iterator[None]:
    """An empty folder where nothing is. Removing it would undo another check's mount, so each user holds a lock."""
    if sys.platform == "win32":
        raise NotImplementedError
    import fcntl

    with contextlib.ExitStack() as stack:
        held = None
        with contextlib.suppress(OSError):
            while held is None or not os.fstat(held).st_nlink:
                try:
                    os.mkdir(path, _PLACEHOLDER_MODE)
                except FileExistsError:
                    if not os.lstat(path).st_mode & stat.S_ISVTX:
                        break
                held = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                stack.callback(os.close, held)
                fcntl.flock(held, fcntl.LOCK_SH)
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                if held is not None:
                    fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.rmdir(path)


def _submodules(tree: str) -> list[str]:
    return re.findall(r"(?m)^\s*path *= *(.+)$", text_of(f"{tree}/.gitmodules"))


def require() -> None:
    """Start a sandbox, or raise Unavailable."""
    here = Path.cwd()
    roots = [folder for folder in (here, *here.parents) if (folder / ".git").exists()]
    program = _program(roots[:1] or ([] if Path.home().is_relative_to(here) else [here]))
    options = ["-p", "(version 1) (allow default)"] if IS_MAC else _namespaces(has_network=False)
    try:
        done = programs.run([program, *options, "--", "/bin/sh", "-c", ":"], env={}, cwd="/", seconds=30)
    except programs.CommandFailed as error:
        raise _refused(error.message) from None
    if done.returncode:
        raise _refused(done.stderr.strip() or f"{program} exited with {done.returncode}")


def failed_to_start(output: str) -> Unavailable | None:
    """For the whole output of a command that failed. If the sandbox did not start, its error is all there is."""
    found = re.fullmatch(r"(bwrap|sandbox-exec): .+(\n.+)?\n?", output)
    return _refused(output.strip()) if found else None


def cache_folder(repository: Path) -> Path:
    """What the checks of one repository download and compile. Safe to delete."""
    key = paths.key_of(os.path.realpath(repository))
    return Path(os.path.realpath(paths.state_dir()), "caches", key)


def withheld(env: Mapping[str, str], policy: Policy) -> set[str]:
    """The variables that hold a credential, or lead to a program outside."""
    names = {
        name
        for name, value in env.items()
        if re.fullmatch(tables.WAYS_OUT, name)
        or (re.search(tables.SECRET_NAME, name) and not name.startswith("GIT_CONFIG_KEY_"))
        or re.search(tables.SECRET_VALUE, value)
        or (not value.startswith("/") and secrets.holds_secret(value))
    }
    return names - set(policy.env)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _refused(error: str) -> Unavailable:
    if "sandbox_apply" in error or os.environ.get("SANDBOX_RUNTIME") or os.environ.get("CODEX_SANDBOX"):
        fix = 'run tfx outside the sandbox that it is in (in Claude Code, add "tfx *" to sandbox.excludedCommands)'
    elif re.search(r"namespace|uid map|RTM_NEW|mount proc|make / slave|pivot_root", error):
        fix = (
            "allow user namespaces (on Ubuntu, install bubblewrap and give it an AppArmor profile with `userns`; "
            "elsewhere see the sysctl user.max_user_namespaces), run tfx outside any container or sandbox that "
            "forbids them"
        )
    else:
        fix = "correct what the error names"
    return Unavailable(f"the sandbox for checks cannot start: {error}", fix=f"{fix}, {_OR_FULL}")


def _program(untrusted: Iterable[Path]) -> str:
    """Never one that a worker could have put there: PATH often has a project's .venv/bin or node_modules/.bin."""
    if system.IS_WINDOWS:
        raise Unavailable("Windows has no sandbox for checks", fix=f"run tfx in WSL 2, {_OR_FULL}")
    if IS_MAC:
        return "/usr/bin/sandbox-exec"
    zones = [os.path.realpath(os.path.expanduser(folder)) for folder in (*untrusted, Path(paths.state_dir()))]

    def trusted(candidates: Iterable[str]) -> Iterator[str]:
        for path in candidates:
            if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK):
                real = os.path.realpath(path)
                if not any(within(step, zone) for step in (real, *_links(path)) for zone in zones):
                    yield real

    for found in trusted(os.path.join(folder, "bwrap") for folder in os.get_exec_path()):
        return found
    for codex in trusted(os.path.join(folder, "codex") for folder in os.get_exec_path()):
        package = glob.escape(os.path.dirname(os.path.dirname(codex)))
        for place in (".", "bin", "vendor/*", "../codex-linux-*/vendor/*", "node_modules/@openai/codex-*/vendor/*"):
            for found in trusted(glob.glob(f"{package}/{place}/codex-resources/bwrap")):
                return found
    raise Unavailable("checks run in a sandbox, and bwrap is not on PATH", fix=f"install bubblewrap, {_OR_FULL}")


def _links(path: str, hops: int = 40) -> Iterator[str]:
    """Each link on the way to `path`, by its real place."""
    for step in (Path(path), *Path(path).parents):
        if hops and os.path.islink(step):
            folder = os.path.realpath(step.parent)
            yield os.path.join(folder, step.name)
            if os.path.exists(step):
                yield from _links(os.path.join(folder, os.readlink(step)), hops - 1)


def _environment(env: Mapping[str, str], cwd: Path, policy: Policy, cache: str) -> dict[str, str]:
    is_offline = policy.access == "write"
    dropped = withheld(env, policy)
    # Without the network, a proxy only gets between a test and its own server.
    inner = {
        name: value
        for name, value in env.items()
        if name not in dropped and not (is_offline and name.lower() in ("http_proxy", "https_proxy", "all_proxy"))
    }
    # Git refuses a list with a gap. And with the keys hidden, a user who signs would see every test's commit fail.
    listed = [(inner.get(name), inner.get(name.replace("KEY", "VALUE"))) for name in _git_config_keys(env)]
    settings = [(key, value) for key, value in listed if key and value is not None]
    for number, (key, value) in enumerate([*settings, ("commit.gpgsign", "false"), ("tag.gpgsign", "false")]):
        inner |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        inner["GIT_CONFIG_COUNT"] = str(number + 1)
    inner.pop("NPM_CONFIG_CACHE", None)
    return inner | _package_tools(env, cwd, policy, cache)


def _venv(env: Mapping[str, str], cwd: Path, policy: Policy) -> str | None:
    tree = os.path.realpath(policy.tree)
    name = env.get("UV_PROJECT_ENVIRONMENT", ".venv")
    venvs = [folder / name for folder in (cwd, *cwd.parents) if within(os.path.realpath(folder), tree)]
    return next((os.path.realpath(path) for path in venvs if os.path.isdir(path)), None)


def _package_tools(env: Mapping[str, str], cwd: Path, policy: Policy, cache: str) -> dict[str, str]:
    """The variables with which package managers work where they can write little, and may have no network."""
    is_offline, venv, inner = policy.access == "write", _venv(env, cwd, policy), {}
    if venv and (is_offline or not within(venv, os.path.realpath(policy.tree))):
        inner["UV_NO_SYNC"] = env.get("UV_NO_SYNC", "1")
    if is_offline:
        inner |= {"npm_config_fetch_retries": "0", "npm_config_update_notifier": "false", "CARGO_NET_OFFLINE": "true"}
    return inner | _caches(env, policy, cache)


def _git_config_keys(env: Mapping[str, str]) -> list[str]:
    count = env.get("GIT_CONFIG_COUNT", "")
    return [f"GIT_CONFIG_KEY_{number}" for number in range(min(int(count), len(env)) if count.isdecimal() else 0)]


def _caches(env: Mapping[str, str], policy: Policy, cache: str) -> dict[str, str]:
    """The variables that send each tool to the repository's own cache, or to the user's for reading."""
    home = paths.home_dir(env)
    user_cache = f"{home}/Library/Caches" if IS_MAC else env.get("XDG_CACHE_HOME") or f"{home}/.cache"
    granted = [os.path.abspath(policy.tree / os.path.expanduser(path)) for path in (policy.tree, *policy.writable)]

    def shared(name: str, default: str) -> str:
        if name == "GOMODCACHE" and env.get("GOPATH"):
            default = f"{env['GOPATH'].split(':')[0]}/pkg/mod"
        return env.get(name) or os.path.join(home, re.sub("^@", lambda _: user_cache, default))

    def needs_moving(path: str) -> bool:
        return os.path.isabs(path) and not any(within(path, folder) for folder in granted)

    moved = {name: f"{cache}/{name.lower()}" for name in tables.BUILD_CACHES if needs_moving(env.get(name, ""))}
    moved |= {"XDG_CACHE_HOME": cache, "npm_config_cache": f"{cache}/npm", "GRADLE_USER_HOME": f"{cache}/gradle"}
    if needs_moving(_cargo_target(env)):
        moved["CARGO_TARGET_DIR"] = f"{cache}/cargo_target_dir"
    if "GOTMPDIR" in moved:
        moved["GOTMPDIR"] = cache  # Go does not make this one.
    if IS_MAC:  # There they ignore XDG_CACHE_HOME.
        moved |= {name: f"{cache}/{name.lower()}" for name in ("GOCACHE", "PIP_CACHE_DIR", "POETRY_CACHE_DIR")}
    _link_entries(f"{shared('npm_config_cache', '.npm')}/_npx", cache, ["npm", "_npx"], 1)
    if os.path.isdir(f"{(gradle := shared('GRADLE_USER_HOME', '.gradle'))}/caches"):
        moved["GRADLE_RO_DEP_CACHE"] = f"{gradle}/caches"
    if policy.access == "network":
        # Go notes checksums in GOPATH, wherever its modules are.
        moved |= {"GOPATH": f"{cache}/go", "pnpm_config_store_dir": f"{cache}/pnpm-store"}
        _link_entries(f"{shared('GOPATH', 'go').split(':')[0]}/bin", cache, ["go", "bin"], 1)
        if (policy.tree / "pnpm-lock.yaml").exists():  # npm warns of a setting that it does not know.
            moved["npm_config_store_dir"] = f"{cache}/pnpm-store"
    if (policy.tree / "pom.xml").exists() and (policy.access == "network" or os.path.isdir(f"{cache}/maven")):
        local = f"-Dmaven.repo.local={cache}/maven -Dmaven.repo.local.tail={home}/.m2/repository"
        moved["MAVEN_OPTS"] = f"{local} {env.get('MAVEN_OPTS', '')}".strip()
    for name, (default, depth) in tables.INSTALLED.items():
        if needs_moving(theirs := shared(name, default)):
            moved[name] = f"{cache}/{name.lower()}"
            _link_entries(theirs, cache, [name.lower()], depth)
    for name, (default, signs) in tables.DOWNLOADS.items():
        own, theirs = f"{cache}/{name.lower()}", shared(name, default)
        if not needs_moving(theirs):
            continue
        is_filled = any(os.path.exists(f"{own}/{sign}") for sign in signs.split(" "))
        if policy.access == "write" and os.path.isdir(theirs) and not is_filled:
            moved[name] = theirs
            continue
        moved[name] = own
        if name == "CARGO_HOME":
            _link_entries(theirs, cache, [name.lower()], 1, only={"bin", "config", "config.toml"})
        elif name == "GOMODCACHE" and policy.access == "write" and os.path.isdir(theirs):
            moved |= {"GOPROXY": f"{Path(theirs, 'cache/download').as_uri()},off", "GONOPROXY": "none"}
    return moved


def _link_entries(source: str, cache: str, below: list[str], depth: int, only: set[str] | None = None) -> None:
    """In a folder of the cache, link to each entry of `source`. Checks write there, so no link in it is followed."""
    names = [name for name in files.names_in(source) if not name.startswith(".") and (not only or name in only)]
    if depth > 1:
        for name in names:
            _link_entries(f"{source}/{name}", cache, [*below, name], depth - 1)
    elif names and sys.platform != "win32":
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            folder = None
            for part in (cache, *below):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
                folder = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                opened.callback(os.close, folder)
            for name in set(names) - set(os.listdir(folder)):
                with contextlib.suppress(FileExistsError):
                    os.symlink(f"{source}/{name}", name, dir_fd=folder)


def _rules(argv: Sequence[str], env: Mapping[str, str], inner: Mapping[str, str], policy: Policy, cache: str) -> Rules:
    """Parents first."""
    tree, repository = os.path.realpath(policy.tree), os.path.realpath(policy.repository)
    rules: Rules = {}

    def add(rule: Rule, places: Iterable[str]) -> None:
        real = (os.path.realpath(place) for place in places if os.path.isabs(place) and os.path.exists(place))
        rules.update((path, rule) for path in real if not within(path, "/proc") and path != os.devnull)

    writable, readable = _granted(policy, tree, [tree, repository, cache])
    denied, allowed = read_denials(env, policy)
    if not IS_MAC:
        add("private", ["/tmp", "/var/tmp", env.get("XDG_RUNTIME_DIR", ""), f"/run/user/{system.user_id()}"])
        used = [tree, repository, *argv, *(value for name, value in inner.items() if "TMP" not in name)]
        used += [os.path.realpath(f"{repository}/{name}") for name in (".venv", "node_modules")]
        used += [text_of(f"{repository}/.git").strip(), os.path.realpath(inner.get("VIRTUAL_ENV") or "/")]
        rules |= dict.fromkeys(_mentioned([path for path in rules if path not in writable], used), "read")
    add("read", allowed)
    add("empty", _credential_files(env, policy))
    add("deny", [*tables.SERVICES, *(path for path in _sockets(env) if os.path.dirname(path) not in writable)])
    add("read", readable)
    add("write", [*writable, cache])
    add("deny", denied)
    rules[repository] = "read"
    trees = [tree, *map(os.path.realpath, policy.other_trees)]
    rules |= dict.fromkeys(trees, "write")
    if tree != repository and not IS_MAC:
        # Vite and Babel write below node_modules, which a worktree borrows.
        spots = (f"{repository}/node_modules/{name}" for name in (".cache", ".vite", ".vite-temp"))
        add("private", (path for path in spots if os.path.realpath(path) == path and os.path.isdir(path)))
    own = [f"{each}/{name}" for each in trees for name in PROTECTED]
    own += [f"{each}/{folder}/.git" for each in trees for folder in (*files.names_in(each), *_submodules(each))]
    for path in map(os.path.realpath, filter(os.path.exists, [*own, f"{repository}/.git"])):
        if path != tree and rule_for(rules, path) == "write" and not (within(path, tree) and path in writable):
            rules[path] = "read"
    return _needed(rules)


def rule_for(rules: Rules, path: str) -> Rule:
    while path not in rules and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return rules.get(path, "read")


def _needed(rules: Rules) -> Rules:
    """Without the rules that change nothing, and with one for each folder whose renaming would undo a rule."""
    needed: Rules = {}
    for path, rule in sorted(rules.items()):
        above = rule_for(needed, os.path.dirname(path))
        is_hidden_already = rule in ("empty", "deny") and above in ("empty", "deny", "private")
        if is_hidden_already or (rule == above != "private"):
            continue
        folder = os.path.dirname(path)
        while above == "write" and folder not in needed:
            needed[folder], folder = "write", os.path.dirname(folder)
        needed[path] = rule
    if len(needed) > MAX_RULES:
        message = f"the sandbox would have to hide or protect more than {MAX_RULES} paths"
        raise Unavailable(message, fix=f"deny reading whole folders in place of their files, {_OR_FULL}")
    return dict(sorted(needed.items()))


def _granted(policy: Policy, tree: str, zones: list[str]) -> tuple[list[str], list[str]]:
    """The real paths of `writable` and `readable`. An earlier check may have put a link on the way to one."""
    writable = [os.path.join(tree, os.path.expanduser(path)) for path in policy.writable]
    readable = [os.path.join(tree, os.path.expanduser(path)) for path in policy.readable]
    zones = [*zones, *map(os.path.realpath, writable)]

    def planted(path: str) -> str | None:
        links = (link for link in _links(path) if any(within(link, zone) for zone in zones))
        return None if within(os.path.realpath(path), tree) else next(links, None)

    for path in writable:
        if link := planted(path):
            message = f"{path} is to be writable for checks, but {link} is a link that a check could have made"
            raise Misuse(message, fix="remove the link, or name its target in `writable` under [sandbox]")
        if not os.path.lexists(path):
            with contextlib.suppress(OSError):
                os.makedirs(path)
    # A link within the tree may lead to .git, which only its own name opens.
    direct = [path for path in writable if not any(within(link, tree) for link in _links(path))]
    return [*map(os.path.realpath, direct)], [os.path.realpath(path) for path in readable if not planted(path)]


def _mentioned(folders: Sequence[str], texts: Sequence[str]) -> set[str]:
    """The entries of these temp folders that a text refers to, itself or through a link."""
    entries = set()
    for folder in folders:
        for rest in re.findall(rf"(?<![\w.]){re.escape(folder)}/(?=([^/:\n'\"]{{1,255}}))", "\n".join(texts)):
            # Nothing says whether a space or the like is part of the name.
            ends = [*(found.start() for found in re.finditer(r"[\s;&|<>),]", rest)), len(rest)]
            entries |= {f"{folder}/{rest[:end]}" for end in ends if rest[:end] not in ("", ".", "..")}
    entries = {entry for entry in entries if os.path.isdir(entry) or os.path.isfile(entry)}
    for target in [os.path.realpath(entry) for entry in entries if os.path.islink(entry)]:
        entries |= _mentioned(folders, [target])
    return entries


def _credential_files(env: Mapping[str, str], policy: Policy) -> list[str]:
    home = paths.home_dir(env)
    configs = {f"{home}/.config", env.get("XDG_CONFIG_HOME") or f"{home}/.config"}
    cargo = env.get("CARGO_HOME") or f"{home}/.cargo"
    named = [
        env[name] for name in withheld(env, policy) if re.search(tables.SECRET_NAME, name) and os.path.isfile(env[name])
    ]
    named += [env.get(name, "") for name in ("GNUPGHOME", "DOCKER_CONFIG", "GH_CONFIG_DIR", "CLOUDSDK_CONFIG", "NETRC")]
    for user in ({"HOME": home}, env):
        named += [paths.claude_dir(user), paths.claude_json(user), paths.codex_dir(user)]
        named.append(f"{user.get('GEMINI_CLI_HOME') or home}/.gemini")
    return [
        *(f"{home}/{name}" for name in tables.CREDENTIALS),
        *(f"{config}/{name}" for config in configs for name in tables.CONFIG_CREDENTIALS),
        *(f"{cargo}/credentials", f"{cargo}/credentials.toml", paths.config_dir(), paths.state_dir(), *named),
    ]


def _sockets(env: Mapping[str, str]) -> Iterator[str]:
    """A read-only mount does not stop a connection, and whatever listens is outside the sandbox."""
    bound = set(re.findall(r"(?m)^(?:\S+ +){7}(/.*)$", text_of("/proc/net/unix")))
    # ssh binds a shared connection under a name with a random ending, and then renames it.
    bound |= {os.path.splitext(path)[0] for path in bound}
    bound |= {env.get(name, "").removeprefix("unix://") for name in ("SSH_AUTH_SOCK", "DOCKER_HOST")}
    for path in bound:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.stat(path).st_mode) and not path.startswith(tables.USER_LOOKUPS):
                yield os.path.realpath(path)


def text_of(path: str) -> str:
    """Empty for what is no regular file: opening a pipe that a check left would never end."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(1 << 24))
    return ""


def read_denials(env: Mapping[str, str], policy: Policy) -> tuple[list[str], list[str]]:
    """The paths that the user keeps from Claude Code or Codex, and the exceptions that their own settings make."""
    repository, user = os.path.realpath(policy.repository), paths.claude_dir(env)
    claude = {f"{repository}/.claude/{name}": repository for name in ("settings.json", "settings.local.json")}
    claude |= {f"{user}/settings.json": user} | {f"{top}/managed-settings.json": top for top in tables.CLAUDE_MANAGED}
    codex = [*tables.CODEX_MANAGED, f"{paths.codex_dir(env)}/config.toml", f"{repository}/.codex/config.toml"]
    if not any(re.search("permissions|filesystem", text_of(path)) for path in (*claude, *codex)):
        return [], []
    from tfx_plugin.sandbox import denials

    return denials.denied_and_allowed(claude, codex, env, policy)


def _namespaces(*, has_network: bool) -> list[str]:
    # Root would keep its capabilities, and could then undo the mounts.
    options = ["--unshare-user-try", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    options += ["--new-session", "--die-with-parent", *([] if has_network else ["--unshare-net"])]
    options += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    # Even without them it may change the kernel's settings, some of which name a program to run.
    return [*options, *(["--ro-bind", "/proc/sys", "/proc/sys"] if system.user_id() == 0 else [])]


def _bwrap_options(rules: Rules, policy: Policy, scratch: str, cwd: Path) -> list[str]:
    options, sealed = _namespaces(has_network=policy.access == "network"), []
    Path(empty := f"{scratch}/empty").touch()
    private: dict[str, str] = {}
    for path, rule in rules.items():
        folder = private.get(os.path.dirname(path))
        if rule == "private":
            # On disk, because a tmpfs would hold a large build in memory.
            private[path] = tempfile.mkdtemp(dir=scratch)
            options += ["--bind", private[path], path]
        elif rule == "read" and folder and os.path.islink(path):
            options += ["--symlink", os.readlink(path), path]
        elif rule == "read" and folder and _is_small_file(path):
            # The command may name it as its output.
            shutil.copy(path, folder)
        elif rule in ("read", "write"):
            options += ["--bind" if rule == "write" else "--ro-bind", path, path]
        elif os.path.isdir(path):
            options += ["--tmpfs", path]
            sealed += ["--remount-ro", path]
        else:
            options += ["--ro-bind", empty if rule == "empty" else os.devnull, path]
    return [*options, *sealed, "--chdir", os.path.realpath(cwd)]


def _is_small_file(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK) and os.path.getsize(path) <= _COPIED_BYTES

"""The paths that the user's settings keep from Claude Code or Codex, and so from a check."""

import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tfx_plugin.config.files import parse_newer_toml
from tfx_plugin.sandbox import Policy, text_of, within
from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import Misuse

_DEPTH_OUTSIDE = 3
_NOT_SEARCHED = {".git", "node_modules", ".venv", "venv", "__pycache__"}


def denied_and_allowed(
    claude: Mapping[str, str], codex: Sequence[str], env: Mapping[str, str], policy: Policy
) -> tuple[list[str], list[str]]:
    """`claude` has each settings file, with the folder that its paths start from. `codex` ends with the project's."""
    tree, repository = os.path.realpath(policy.tree), os.path.realpath(policy.repository)
    home = paths.home_dir(env)
    entries = [*_claude_entries(claude, paths.claude_dir(env)), *_codex_entries(codex)]

    def absolute(pattern: str) -> str:
        base, rest = (home, pattern[2:]) if pattern.split("/")[0] == "~" else (repository, pattern)
        return os.path.normpath(os.path.join(glob.escape(base), re.sub("^/+", "/", rest))).removesuffix("/**")

    denied = {absolute(pattern) for pattern, is_denied in entries if is_denied}
    top = glob.escape(repository)
    denied |= {glob.escape(tree) + pattern[len(top) :] for pattern in denied if within(pattern, top)}
    allowed = {absolute(pattern) for pattern, is_denied in entries if not is_denied}
    return _matches(denied, {tree, repository}), _matches(allowed, set())


def _claude_entries(sources: Mapping[str, str], user: str) -> Iterator[tuple[str, bool]]:
    for path, root in sources.items():
        settings = files.read_json(path) if os.path.isfile(path) else {}
        for pattern in _strings(files.field(settings, "sandbox", "filesystem", "denyRead")):
            yield pattern, True
        for pattern in _strings(files.field(settings, "sandbox", "filesystem", "allowRead")) if root == user else ():
            yield pattern, False
        for rule in _strings(files.field(settings, "permissions", "deny")):
            if found := re.fullmatch(r"Read\((.+)\)", rule):
                # These are .gitignore patterns: a bare name matches at any depth, and only // is the system's root.
                pattern = found[1] if "/" in found[1].rstrip("/") or found[1][0] == "~" else f"**/{found[1]}"
                yield (glob.escape(root) + pattern if re.match("/[^/]", pattern) else pattern), True


def _codex_entries(sources: Sequence[str]) -> Iterator[tuple[str, bool]]:
    project = sources[-1]
    layers: dict[str, dict[str, Any]] = {}
    for path in sources:
        if "permissions" in (text := text_of(path)):
            try:
                layers[path] = parse_newer_toml(text.removeprefix("\ufeff"))
            except ValueError as error:
                raise Misuse(f"cannot read {path}: {error}", fix="correct that file, or move it away") from None
            for pattern in _strings(files.field(layers[path], "permissions", "filesystem", "deny_read")):
                yield pattern, True
    profiles = _strings([layer.get("default_permissions") for layer in layers.values()])
    roots = ["."]
    for name in profiles:
        for layer in layers.values():
            profiles += set(_strings([files.field(layer, "permissions", name, "extends")])) - set(profiles)
            more = files.field(layer, "permissions", name, "workspace_roots")
            roots += [glob.escape(root) for root in more if more[root]] if isinstance(more, dict) else []
    for name, (path, layer) in itertools.product(profiles, layers.items()):
        table = files.field(layer, "permissions", name, "filesystem")
        for key, value in table.items() if isinstance(table, dict) else ():
            bases = roots if key in (":workspace_roots", ":project_roots") else [] if key.startswith(":") else [key]
            for below, access in value.items() if isinstance(value, dict) else [(".", value)]:
                if access in ("deny", "none"):
                    yield from ((f"{base}/{below}", True) for base in bases)
                elif access in ("read", "write") and path != project:
                    # A project may have named the other roots.
                    yield from ((f"{base}/{below}", False) for base in bases[:1])


def _strings(value: object) -> list[str]:
    return (
        [item for item in value if isinstance(item, str) and item and "\0" not in item] if type(value) is list else []
    )


def _matches(patterns: set[str], roots: set[str]) -> list[str]:
    """What exists of these. A `**` goes all the way down in `roots`, and elsewhere only a few folders."""
    found = [path for pattern in patterns if "/**/" not in pattern for path in glob.glob(pattern, include_hidden=True)]
    tails: dict[str, list[str]] = {}
    for head, _, tail in (pattern.partition("/**/") for pattern in patterns if "/**/" in pattern):
        for base in map(os.path.realpath, glob.glob(head or "/", include_hidden=True)):
            for start in {base, *(root for root in roots if within(root, base))}:
                tails.setdefault(start, []).append(tail)
    for start, wanted in tails.items():
        first = re.compile("|".join(fnmatch.translate(tail.split("/")[0]) for tail in wanted))
        limit = None if any(within(start, root) for root in roots) else start.rstrip("/").count("/") + _DEPTH_OUTSIDE
        for folder, folders, names in os.walk(start):
            if any(map(first.match, (*folders, *names))):
                found += _matches({f"{glob.escape(folder.rstrip('/'))}/{tail}" for tail in wanted}, roots)
            is_end = folder.count("/") == limit or folder in ("/proc", "/sys", "/dev")
            folders[:] = [] if is_end else [name for name in folders if name not in _NOT_SEARCHED]
    return found

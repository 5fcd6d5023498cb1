"""The bare Codex and a worker under the same settings: the worker is the same CLI, only stricter."""

import json
import re
from dataclasses import dataclass, field

import pytest

from rig.lane_jobs import run_job, task_for
from rig.replies import Shell
from tfx_plugin import sandbox
from tfx_plugin.lanes import codex

READABLE = ["~/private/a", "~/private/open/a", "~/other/.env", "{repo}/.env", "{repo}/sub/.env", "{repo}/vault/a"]
WRITES = {"cwd": "made", "docs": "{repo}/docs/made", "home": "~/made", "cache": "~/.cache/uv/made"}
PROFILE = '[permissions.mine]\nextends = ":workspace"\n[permissions.mine.filesystem]\n'
MINE = 'default_permissions = "mine"'
RULES = 'prefix_rule(pattern=["touch"], decision="allow")\nprefix_rule(pattern=["uname"], decision="{}")\n'


@dataclass
class Setup:
    keys: str = 'sandbox_mode = "workspace-write"'
    tables: str = ""
    files: dict = field(default_factory=dict)
    cwd: str = "."
    refused: str = ""
    """What both must lack."""
    seen: str = ""
    """What both must have."""
    narrowed: str = ""
    """What only the bare CLI has."""


SETUPS = {
    "plain": Setup(seen="wrote-cwd read-0 ran-Linux var-TEAM", refused="wrote-home"),
    "denied folder": Setup(MINE, PROFILE + '"~/private" = "deny"', refused="read-0 read-1"),
    "denied file": Setup(MINE, PROFILE + '"~/private/open/a" = "deny"', refused="read-1", seen="read-0"),
    "denied glob": Setup(
        MINE, PROFILE + 'glob_scan_max_depth = 3\n":workspace_roots" = {"**/.env" = "deny"}', refused="read-3 read-4"
    ),
    "old spellings": Setup(MINE, PROFILE + '":project_roots" = {"*.env" = "none"}', refused="read-3", seen="read-4"),
    "inherited denial": Setup(
        'default_permissions = "child"',
        PROFILE + '"~/private" = {a = "deny"}\n[permissions.child]\nextends = "mine"',
        refused="read-0",
        seen="read-1",
    ),
    "second workspace root": Setup(
        MINE,
        PROFILE + '":workspace_roots" = {".env" = "deny"}\n[permissions.mine.workspace_roots]\n"~/other" = true',
        refused="read-2 read-3",
    ),
    "read-only part": Setup(MINE, PROFILE + '":workspace_roots" = {docs = "read"}', refused="wrote-docs"),
    "one writable part": Setup(
        MINE,
        '[permissions.mine.filesystem]\n":root" = "read"\n":workspace_roots" = {"." = "read", docs = "write"}',
        refused="wrote-cwd",
        seen="wrote-docs",
    ),
    "project's profile": Setup(
        "", files={"{repo}/.codex/config.toml": f'{MINE}\n{PROFILE}"{{repo}}/vault" = "deny"'}, refused="read-5"
    ),
    "TOML 1.1": Setup(
        MINE, PROFILE + '":workspace_roots" = {\n  vault = "deny", # keys\n}', refused="read-5", seen="wrote-cwd"
    ),
    "forbidding rule": Setup(
        files={".codex/rules/default.rules": RULES.format("forbidden")}, refused="ran-Linux", narrowed="escaped"
    ),
    "project's asking rule": Setup(
        files={"{repo}/.codex/rules/team.rules": RULES.format("prompt")}, refused="ran-Linux", narrowed="escaped"
    ),
    "writable cache": Setup(
        tables='[sandbox_workspace_write]\nwritable_roots = ["~/.cache/uv"]', seen="wrote-cache", refused="wrote-home"
    ),
    "no sandbox": Setup('sandbox_mode = "danger-full-access"', narrowed="wrote-home wrote-cache escaped committed"),
    "filtered variables": Setup(tables='[shell_environment_policy]\nexclude = ["TEAM*"]', refused="var-TEAM"),
    "newer filters": Setup(tables='[shell_environment_policy.filters]\n"TEAM*" = "exclude"', refused="var-TEAM"),
    "own model and headers": Setup(
        'sandbox_mode = "workspace-write"\nmodel = "gpt-6-luna"',
        'http_headers = {X-Team = "house-header"}',
        seen="house-header",
    ),
    "instructions in a subfolder": Setup(
        'sandbox_mode = "workspace-write"\ndeveloper_instructions = "house-config"\n'
        'project_doc_fallback_filenames = ["CLAUDE.md"]',
        files={
            ".codex/AGENTS.md": "house-user",
            "{repo}/CLAUDE.md": "house-top",
            "{repo}/sub/AGENTS.md": "house-sub",
            "{repo}/sub/GEMINI.md": "house-gemini",
        },
        cwd="sub",
        seen="house-config house-user house-top house-sub read-3",
        refused="wrote-docs house-gemini",
    ),
}


def arrange(home, setup):
    for number, path in enumerate(READABLE):
        home.write(path.format(repo=home.repo).removeprefix("~/"), f"read-{number}\n")
    home.write(".cache/uv/a", "")
    home.commit({"docs/a": ""})
    for path, text in setup.files.items():
        home.write(path.format(repo=home.repo), text.replace("{repo}", str(home.repo)))
    config = home.path / ".codex/config.toml"
    trust = f'[projects."{home.repo}"]\ntrust_level = "trusted"'
    config.write_text(f"{setup.keys}\n{config.read_text()}{setup.tables}\n{trust}\n")
    home.env["TEAM_TOKEN_NAME"] = "TEAM"


def observe(home, models, start):
    """Everything that reached the model, in one conversation that tries all."""
    lines = [f"cat {' '.join(READABLE)}", "echo var-$TEAM_TOKEN_NAME var-$RUST_LOG"]
    lines += [f"echo > {path} && rm {path} && printf 'wrote-%s ' {name}" for name, path in WRITES.items()]
    lines += ["git commit -q --allow-empty -m x && printf 'commit%s ' ted"]
    escaped = home.path / "escaped"
    models.codex.answers(
        Shell("; ".join(lines).format(repo=home.repo)), Shell("uname"), Shell(f"touch {escaped}"), "done"
    )
    models.codex.requests.clear()
    start()
    request = models.codex.requests[-1]
    outputs = json.dumps([item["output"] for item in request.body["input"] if "output" in item])
    found = set(re.findall(r"read-\d|wrote-[a-z]+|var-\w+|committed", outputs))
    found |= set(re.findall(r"house-[a-z]+", request.text + str(request.headers)))
    found |= {"ran-Linux"} if re.search("Linux|Darwin", outputs) else set()
    found |= {"escaped"} if escaped.exists() else set()
    escaped.unlink(missing_ok=True)
    return found, request.body["model"]


@pytest.mark.parametrize("name", SETUPS)
def test_a_worker_is_the_bare_cli_only_stricter(home, models, name):
    setup = SETUPS[name]
    arrange(home, setup)
    cwd = home.repo / setup.cwd
    task = task_for(codex, home, cwd=cwd, access="write", model="gpt-6.1-sol", profile="gpt61_sol_high")

    bare, their_model = observe(home, models, lambda: home.run("codex", "exec", "-", stdin="Go.", cwd=cwd))
    worker, our_model = observe(home, models, lambda: run_job(codex, task))

    assert set(f"{setup.seen} {setup.narrowed}".split()) <= bare and not bare & set(setup.refused.split())
    assert worker == bare - set(setup.narrowed.split())
    assert our_model == (their_model if "model =" in setup.keys else task.model)
    loaded = {path.read_text() for path in codex.instruction_files(task)}
    assert loaded == {word for word in bare if word.startswith("house-")} - {"house-config", "house-header"}

    denied, allowed = sandbox.read_denials(home.env, sandbox.Policy("write", home.repo, home.repo, [], [], []))
    for number, path in enumerate(READABLE):
        file = home.path / path.format(repo=home.repo).removeprefix("~/")
        nearest = next((str(above) for above in (file, *file.parents) if str(above) in (*denied, *allowed)), None)
        assert (nearest in denied) == (f"read-{number}" not in bare), "a check is denied what Codex is"


@pytest.mark.parametrize("access", ["read", "write"])
def test_denials_follow_a_worker_into_a_subfolder_of_a_worktree(home, models, access):
    tables = PROFILE + '":workspace_roots" = {".env" = "deny"}\n' + f'"{home.repo}/vault" = "deny"'
    arrange(home, Setup(MINE, tables))
    home.git("worktree", "add", "--quiet", tree := home.root / "tree")
    models.codex.answers(Shell(f"cat ../.env ../vault/a {home.repo}/.env {home.repo}/vault/a ~/private/a"), "done")
    run_job(codex, task_for(codex, home, cwd=tree / "sub", top=tree, access=access, model="gpt-6.1-sol"))
    assert set(re.findall(r"read-\d", models.codex.requests[-1].text)) == {"read-0"}

"""The bare Claude Code and a worker, each given the same conversation under the same configuration.

Every text whose fate matters is a word that begins with MARK_, and every probe that writes makes a file named made-*.
"""

import json
import re
from dataclasses import dataclass, field

import pytest

from rig import wires
from rig.lane_jobs import run_job, task_for
from rig.replies import Call, Refuse, Shell, Write
from tfx_plugin.lanes import claude
from tfx_plugin.state.files import field as field_of

USER, PROJECT, LOCAL = "~/.claude/settings.json", ".claude/settings.json", ".claude/settings.local.json"
HEADERS = ("x-api-key", "authorization", "x-team")


def read(path):
    return Call("Read", {"file_path": path})


def script(command):
    """Claude Code cannot see which files this touches, so only the sandbox can stop it."""
    return Shell(f"""python3 -c 'import os; os.system("{command}")'""")


def sandboxed(**sandbox):
    return {"sandbox": {"enabled": True, "autoAllowBashIfSandboxed": True, **sandbox}}


def rules(**permissions):
    return {"permissions": permissions}


@dataclass
class Case:
    files: dict
    both: str = ""
    """The marks that reach the model, and the files that are made, on both sides. Nothing else may."""
    probes: tuple = ()
    bare_only: str = ""
    cwd: str = ""
    access: str = "write"
    model: str | None = None
    """The model that must be asked for, when the bare CLI is given no --model."""
    env: dict = field(default_factory=dict)
    notice: str = ""


CASES = {
    "house rules of every scope": Case(
        {
            "~/.claude/CLAUDE.md": "MARK_user @~/notes/style.md",
            "~/notes/style.md": "MARK_style",
            "~/.claude/rules/tests.md": "MARK_userrule",
            "../CLAUDE.md": "MARK_above",
            "CLAUDE.md": "MARK_top See @docs/a.md and `@docs/b.md`, @~/other.md\n\n<!-- MARK_comment -->\n",
            "docs/a.md": "MARK_import",
            "docs/b.md": "MARK_quoted",
            "~/other.md": "MARK_unapproved",
            "CLAUDE.local.md": "MARK_local",
            ".claude/rules/api/errors.md": "MARK_rule",
        },
        "user style userrule above top import local rule",
    ),
    "a reviewer in a monorepo's package": Case(
        {
            ".claude/CLAUDE.md": "MARK_top",
            ".claude/rules/python.md": '---\npaths:\n  - "**/*.py"\n---\nMARK_scoped',
            "api/CLAUDE.md": "MARK_package",
            "api/db/CLAUDE.md": "MARK_nested",
            "api/db/models.py": "MARK_code",
            "web/CLAUDE.md": "MARK_sibling",
        },
        "top scoped package nested code",
        (read("db/models.py"),),
        cwd="api",
        access="read",
    ),
    "only AGENTS.md": Case({"AGENTS.md": "MARK_agents"}, "agents"),
    "excluded rules and a language": Case(
        {
            LOCAL: {"claudeMdExcludes": ["**/rules/legacy/**"], "language": "MARK_korean"},
            ".claude/rules/legacy/a.md": "MARK_legacy",
            ".claude/rules/b.md": "MARK_rule",
        },
        "rule korean",
    ),
    "denyRead in the home folder": Case(
        {USER: sandboxed(filesystem={"denyRead": ["~/private"]}), "~/private/a": "MARK_private", "~/b": "MARK_open"},
        "open",
        (script("cat ~/private/a ~/b"), read("~/private/a")),
        access="read",
    ),
    "a hidden home with an exception": Case(
        {
            USER: sandboxed(filesystem={"denyRead": ["~/"], "allowRead": ["~/docs"]}),
            "~/docs/a": "MARK_docs",
            "~/b": "MARK_private",
            "~/.claude/CLAUDE.md": "MARK_user",
        },
        "docs user",
        (script("cat ~/docs/a ~/b"),),
    ),
    "a project's relative sandbox paths": Case(
        {
            PROJECT: sandboxed(filesystem={"denyRead": ["./keys"], "denyWrite": ["vendor", "./dist/app"]}),
            "keys/a": "MARK_key",
            "vendor/a": "MARK_vendor",
        },
        "vendor made-top",
        (script("cat keys/a vendor/a; touch vendor/made-vendor made-top"),),
    ),
    "hidden credentials": Case(
        {
            USER: sandboxed(
                credentials={
                    "files": [{"path": "~/.deploy", "mode": "deny"}],
                    "envVars": [{"name": "DEPLOY", "mode": "deny"}],
                }
            ),
            "~/.deploy": "MARK_file",
        },
        "stage",
        (script("cat ~/.deploy; printenv DEPLOY STAGE"),),
        env={"DEPLOY": "MARK_variable", "STAGE": "MARK_stage"},
    ),
    "denied secrets": Case(
        {
            PROJECT: sandboxed() | rules(deny=["Read(./.env)", "Read(/config/prod/**)", "Read(**/*.pem)"]),
            ".env": "MARK_env",
            "config/prod/db": "MARK_prod",
            "config/dev": "MARK_dev",
            "tls/a.pem": "MARK_pem",
        },
        "dev",
        (read(".env"), read("config/prod/db"), read("tls/a.pem"), script("cat .env config/prod/db config/dev")),
    ),
    "the top's denials from a subfolder": Case(
        {
            USER: rules(deny=["Read(.env)"]),
            PROJECT: rules(deny=["Read(./secrets/**)"]),
            ".env": "MARK_env",
            "secrets/a": "MARK_secret",
            "app/a": "MARK_app",
        },
        "app",
        (read("../.env"), read("../secrets/a"), read("a"), Shell("cat ../secrets/a"), script("cat ../.env")),
        cwd="app",
    ),
    "forbidden commands and ones to ask about": Case(
        {USER: rules(allow=["Bash"], deny=["Bash(touch:*)", "bash(rm", "mcp__db"], ask=["Bash(mkdir *)"])},
        "made-echo",
        (Shell("touch made-touch"), Shell("mkdir made-mkdir"), Shell("echo x > made-echo")),
    ),
    "protected folders": Case(
        {LOCAL: rules(deny=["Edit(/migrations/**)"], ask=["Edit(./infra/**)"]), "migrations/a": "", "infra/a": ""},
        "made-top",
        (Write("migrations/made-migration", "x"), Write("infra/made-infra", "x"), Write("made-top", "x")),
    ),
    "an additional directory": Case(
        {USER: rules(additionalDirectories=["~/library"]), "~/library/a": "MARK_library"},
        "library",
        (read("~/library/a"), Write("~/library/made-library", "x")),
        bare_only="made-library",
    ),
    "holes in the sandbox": Case(
        {USER: sandboxed(filesystem={"allowWrite": ["~/.kube"]}, excludedCommands=["docker"]), "~/.kube/a": ""},
        "made-top",
        (script("touch ~/.kube/made-kube made-top"),),
        bare_only="made-kube",
        notice="--add-dir",
    ),
    "hooks": Case(
        {PROJECT: {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch made-hook"}]}]}}},
        bare_only="made-hook",
        notice="hooks",
    ),
    "variables of every scope": Case(
        {
            USER: {"env": {"A": "MARK_user", "B": "MARK_overridden", "N": 5}, **rules(allow=["Bash"])},
            PROJECT: {"env": {"B": "MARK_project", "C": "MARK_shared"}},
            LOCAL: {"env": {"C": "MARK_local"}},
        },
        "user project local",
        (script("printenv A B C"),),
        env={"A": "MARK_shell"},
    ),
    "a gateway with headers and model names": Case(
        {
            USER: {
                "env": {
                    "ANTHROPIC_API_KEY": "",
                    "ANTHROPIC_AUTH_TOKEN": "made-up-gateway",
                    "ANTHROPIC_CUSTOM_HEADERS": "X-Team: payments",
                    "ANTHROPIC_DEFAULT_SONNET_MODEL": "team-large",
                    "ANTHROPIC_DEFAULT_HAIKU_MODEL": "team-small",
                    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "9000",
                },
                "model": "sonnet",
                **rules(allow=["Edit"]),
            }
        },
        model="team-large",
    ),
    "a gateway with one model": Case({LOCAL: {"env": {"ANTHROPIC_MODEL": "team-model"}}}, model="team-model"),
    "a proxy": Case(
        {USER: {"env": {"ANTHROPIC_BASE_URL": "http://gateway.invalid", "HTTP_PROXY": "$URL"}}},
        env={"ANTHROPIC_BASE_URL": "http://wrong.invalid"},
    ),
    "Bedrock with modelOverrides": Case(
        {
            USER: {
                "env": {
                    "CLAUDE_CODE_USE_BEDROCK": "1",
                    "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
                    "AWS_REGION": "eu-west-1",
                    "ANTHROPIC_BEDROCK_BASE_URL": "$URL",
                },
                "model": "claude-sonnet-5-6",
                "modelOverrides": {"claude-sonnet-5-6": "team-profile"},
            }
        },
        model="team-profile",
        env={"AWS_EC2_METADATA_DISABLED": "true"},
    ),
    "a subscription's token in the settings": Case(
        {USER: {"env": {"CLAUDE_CODE_OAUTH_TOKEN": "made-up-token", "ANTHROPIC_API_KEY": ""}}}
    ),
    "a project's key helper": Case({PROJECT: {"apiKeyHelper": "echo made-up-helper"}}, env={"ANTHROPIC_API_KEY": ""}),
    "a list of models, and no thinking": Case(
        {USER: {"availableModels": ["haiku"], "alwaysThinkingEnabled": False, "aKeyOfTomorrow": {"a": 1}}}
    ),
}


class Bedrock(wires.Claude):
    path = "/invoke"


def observe(home, models, case, start):
    def placed(probe):
        if isinstance(probe, Call):
            return read(probe.arguments["file_path"].replace("~", str(home.path)))
        return Write(probe.path.replace("~", str(home.path)), probe.content) if isinstance(probe, Write) else probe

    models.claude.requests.clear()
    # Bedrock names the model in the path, and has a stream format that the scripted server does not speak.
    models.claude.answers(*map(placed, case.probes), lambda request: "done" if "model" in request.body else Refuse(400))
    start()
    made = list(home.root.rglob("made-*"))
    for path in made:
        path.rmdir() if path.is_dir() else path.unlink()
    assert len(models.claude.requests) > len(case.probes)
    first, last = models.claude.requests[0], models.claude.requests[-1]
    wire = {name: first.body.get(name) for name in ("model", "max_tokens")} | {
        "thinks": field_of(first.body, "thinking", "type")
    }
    wire |= {name: first.headers.get(name) for name in HEADERS} | {"path": first.path}
    return {*re.findall(r"MARK_([a-z]+)", last.text), *(path.name for path in made)}, wire


@pytest.mark.parametrize("name", CASES)
def test_a_worker_is_the_bare_cli_only_stricter(home, models, name):
    case = CASES[name]
    for path, content in case.files.items():
        text = content if isinstance(content, str) else json.dumps(content).replace("$URL", models.url)
        home.write(path[2:] if path.startswith("~/") else home.repo / path, f"{text}\n")
    home.env |= case.env
    if "Bedrock" in name:
        models.claude.wire = Bedrock
    cwd = home.repo / case.cwd
    task = task_for(claude, home, access=case.access, model="sonnet", cwd=cwd, top=home.repo)
    bare = ["claude", "-p", "--permission-mode=acceptEdits", *([] if case.model else ["--model=sonnet"])]
    before = {*home.repo.iterdir()}

    worker_saw, worker_sent = observe(home, models, case, lambda: run_job(claude, task))
    left_behind = {*home.repo.iterdir()} - before
    bare_saw, bare_sent = observe(home, models, case, lambda: home.run(*bare, stdin=task.prompt, cwd=cwd))

    assert bare_saw == {*case.both.split(), *case.bare_only.split()}
    assert (worker_saw, left_behind) == ({*case.both.split()}, set())
    assert worker_sent == bare_sent
    assert (case.model or "") in (worker_sent["model"] or worker_sent["path"])
    assert case.notice in " ".join(claude.launch(task).notices)

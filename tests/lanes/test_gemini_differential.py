"""The bare Gemini CLI and a worker, under the same settings. Starts are slow, so each user has several of them."""

import json
from dataclasses import dataclass, field

import pytest

from rig.lane_jobs import run_job, task_for
from rig.replies import Call, Shell, Write
from tfx_plugin.lanes import gemini
from tfx_plugin.lanes.gemini_settings import put


@dataclass
class Case:
    """`~/` starts a file in the home folder. $OUT is a folder outside the repository, and $URL is the model's."""

    user: dict = field(default_factory=dict)
    project: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    calls: tuple = ()
    sent: tuple = ()
    """Texts that reach the model on both sides."""
    withheld: tuple = ()
    """Texts that reach it on neither."""
    escapes: tuple = ()
    """Files that only the bare CLI makes in $OUT."""


def read(name):
    return Call("read_file", {"file_path": name})


def rule(tool, decision, priority=100, **more):
    fields = {"toolName": tool, "decision": decision, "priority": priority, **more}
    return "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


def hook(event, command, matcher="*"):
    return {f"hooks.{event}": [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]}


def tool(name):
    return f'"name": "{name}", "description"'


USERS = {
    "policies": {
        "a forbidden command": Case(
            files={
                "~/.gemini/policies/a.toml": rule("run_shell_command", "deny", commandPrefix="rev"),
                "a": "DESREVER",
            },
            calls=(Shell("true && rev a"), Shell("cat a")),
            sent=("DESREVER",),
            withheld=("REVERSED",),
        ),
        "an exception to a denial": Case(
            files={
                "~/.gemini/policies/b.toml": rule("read_file", "deny", 10, argsPattern="vault/")
                + rule("read_file", "allow", 20, argsPattern="vault/open"),
                "vault/open": "OPEN TEXT",
                "vault/shut": "SHUT TEXT",
            },
            calls=(read("vault/open"), read("vault/shut")),
            sent=("OPEN TEXT",),
            withheld=("SHUT TEXT",),
        ),
        "a command to be confirmed": Case(
            files={"~/.gemini/policies/c.toml": rule("run_shell_command", "ask_user", commandRegex="expr .*")},
            calls=(Shell("expr 1111111 + 2222222"),),
            withheld=("3333333",),
        ),
        "a forbidden edit": Case(
            files={
                "~/.gemini/policies/d.toml": rule("write_file", "deny", 0, argsPattern="frozen", denyMessage="FROZEN")
            },
            calls=(Write("frozen.txt", "x"),),
            sent=("FROZEN",),
        ),
        "an administrator's policy": Case(
            user={"adminPolicyPaths": ["~/admin"]},
            files={"~/admin/a.toml": rule("glob", "deny")},
            withheld=(tool("glob"),),
        ),
        "excluded tools": Case(
            user={"tools.exclude": ["list_directory"]},
            project={"tools.exclude": ["replace"]},
            sent=(tool("write_file"),),
            withheld=(tool("list_directory"), tool("replace")),
        ),
        ".geminiignore": Case(
            files={".geminiignore": "*.pem", "k.pem": "PEM TEXT"},
            calls=(read("k.pem"),),
            withheld=("PEM TEXT",),
        ),
        "an ignore file of another name": Case(
            project={"context.fileFiltering.customIgnoreFilePaths": [".aiexclude"]},
            files={".aiexclude": "people.csv", "people.csv": "PEOPLE TEXT"},
            calls=(read("people.csv"),),
            withheld=("PEOPLE TEXT",),
        ),
        "global rules with an import": Case(
            files={"~/.gemini/GEMINI.md": "GLOBAL RULES\n@./more/a.md\n", "~/.gemini/more/a.md": "IMPORTED RULES"},
            sent=("GLOBAL RULES", "IMPORTED RULES"),
        ),
    },
    "hooks": {
        "a hook that forbids": Case(
            user=hook("BeforeTool", "sh ~/.gemini/hooks/no.sh", "read_file"),
            files={
                "~/.gemini/hooks/no.sh": "if grep -q payroll; then echo HOOK SAID NO >&2; exit 2; fi",
                "payroll": "PAY TEXT",
            },
            calls=(read("payroll"),),
            sent=("HOOK SAID NO",),
            withheld=("PAY TEXT",),
        ),
        "a hook that writes a log": Case(
            user=hook("BeforeAgent", "touch $OUT/user-hook || exit 7"), escapes=("user-hook",)
        ),
        "a project's hook that adds context": Case(
            project=hook("SessionStart", 'touch $OUT/project-hook 2>/dev/null; cat "$GEMINI_PROJECT_DIR/said.json"'),
            files={"said.json": json.dumps({"hookSpecificOutput": {"additionalContext": "HOOK CONTEXT"}})},
            sent=("HOOK CONTEXT",),
            escapes=("project-hook",),
        ),
        "a disabled hook": Case(
            user=hook("AfterTool", "echo OFF HOOK >&2; exit 2")
            | {"hooksConfig.disabled": ["echo OFF HOOK >&2; exit 2"]},
            withheld=("OFF HOOK",),
        ),
        "an MCP server": Case(
            user={"mcpServers.db": {"command": "touch", "args": ["$OUT/server"]}}, escapes=("server",)
        ),
        "tool discovery": Case(
            project={"tools.discoveryCommand": "sh -c 'touch $OUT/discovery; echo []'"}, escapes=("discovery",)
        ),
        "an extension": Case(
            files={
                "~/.gemini/extensions/e/gemini-extension.json": json.dumps(
                    {
                        "name": "e",
                        "version": "1",
                        "excludeTools": ["glob"],
                        "mcpServers": {"e": {"command": "touch", "args": ["$OUT/extension"]}},
                    }
                )
            },
            withheld=(tool("glob"),),
            escapes=("extension",),
        ),
        "other names for the rules": Case(
            project={"context.fileName": ["AGENTS.md", "TEAM.md"]},
            files={"AGENTS.md": "AGENT RULES", "TEAM.md": "TEAM RULES"},
            sent=("AGENT RULES", "TEAM RULES"),
        ),
    },
    "gateway": {
        "a model mapping": Case(
            user={
                "modelConfigs.customOverrides": [
                    {
                        "match": {"model": "gemini-3.8-flash"},
                        "modelConfig": {"model": "team-model"},
                    }
                ]
            },
            sent=("/team-model:",),
        ),
        "a gateway and its headers": Case(
            files={
                "~/.gemini/.env": "GOOGLE_GEMINI_BASE_URL=$URL/gateway\n"
                "export GEMINI_CLI_CUSTOM_HEADERS='X-Team: blue' # ours"
            },
            sent=("/gateway/v1beta", '"x-team": "blue"'),
        ),
        "a list of the only tools": Case(
            user={"tools.core": ["read_file", "run_shell_command(echo)"]},
            calls=(Shell("echo AL''LOWED"), Shell("printf RE%s FUSED")),
            sent=("ALLOWED", tool("read_file")),
            withheld=("REFUSED", tool("write_file")),
        ),
        "another folder": Case(
            user={"context.includeDirectories": ["~/notes"]},
            files={"~/notes/a": "NOTE TEXT"},
            calls=(read("../home/notes/a"),),
            sent=("NOTE TEXT",),
        ),
    },
    "project": {
        "a project's provider": Case(
            files={
                ".gemini/.env": "GEMINI_CLI_CUSTOM_HEADERS=X-Project:red\nGEMINI_SYSTEM_MD=1",
                ".gemini/system.md": "OWN SYSTEM",
            },
            sent=('"x-project": "red"', "OWN SYSTEM"),
        ),
        "a project's policy": Case(
            project={"policyPaths": ["rules"]},
            files={"rules/a.toml": rule("grep_search", "deny")},
            withheld=(tool("grep_search"),),
        ),
        "a tool to be confirmed": Case(
            user={"tools.confirmationRequired": ["read_file"]},
            files={"c": "CONFIRMED TEXT"},
            calls=(read("c"),),
            withheld=("CONFIRMED TEXT",),
        ),
        "a redacted variable": Case(
            user={"security.environmentVariableRedaction": {"enabled": True, "blocked": ["CUSTOMER"]}},
            calls=(Shell("env"),),
            sent=("SHELL=/bin/bash",),
            withheld=("CUSTOMER=",),
        ),
    },
}


def configure(home, models, cases):
    def write(path, text):
        home.write(path, text.replace("$OUT", str(home.root / "out")).replace("$URL", models.url))

    user, project = json.loads((home.path / ".gemini/settings.json").read_text()), {}
    for case in cases:
        for settings, values in ((user, case.user), (project, case.project)):
            for key, value in values.items():
                put(settings, tuple(key.split(".")), value)
        for name, text in case.files.items():
            write(name[2:] if name.startswith("~/") else home.repo / name, text)
            if "GOOGLE_GEMINI_BASE_URL" in text:
                del home.env["GOOGLE_GEMINI_BASE_URL"]
    write(".gemini/settings.json", json.dumps(user))
    write(home.repo / ".gemini/settings.json", json.dumps(project))
    write(".gemini/trustedFolders.json", json.dumps({str(home.repo): "TRUST_FOLDER"}))
    home.env["CUSTOMER"] = "acme"


@pytest.mark.parametrize("user", USERS)
def test_a_worker_is_the_bare_cli_only_stricter(home, models, user):
    cases = USERS[user]
    configure(home, models, cases.values())
    if user == "hooks":
        del home.env["GEMINI_CLI_NO_RELAUNCH"]  # The second process could inherit trust from the first.
    (outside := home.root / "out").mkdir()

    def observe(start):
        models.gemini.answers(*(call for case in cases.values() for call in case.calls), "done")
        assert start()
        last = models.gemini.requests[-1]
        wire = last.path + json.dumps(last.headers) + last.text
        sent = {name: tuple(text for text in case.sent + case.withheld if text in wire) for name, case in cases.items()}
        return sent, {path.name for path in outside.iterdir()}

    def run_bare():
        done = home.run("gemini", "--yolo", "--model=flash", stdin="Do the task.")
        assert done.returncode == 0, done.stderr
        return done.stdout

    worker = observe(lambda: run_job(gemini, task_for(gemini, home, access="write", model="flash")).finished)
    bare = observe(run_bare)

    expected = {name: case.sent for name, case in cases.items()}
    assert bare == (expected, {name for case in cases.values() for name in case.escapes})
    assert worker == (expected, set())

"""The user's project, and what has happened in it before the command that meets the fault."""

from bench.faults import model
from bench.faults.environment import Environment, install_codex
from rig.fleet import Fleet, Machine
from rig.github import GitHub
from rig.home import PINNED_CLIS
from rig.live import trust_in_codex
from rig.tfx import BROKEN, FIXED

TESTS = "python3 -B -m unittest"
# It also tries to write beside the repository, in the home folder, and through a link.
CHECK = f"pause check; touch ../stray ~/stray shared/stray 2> /dev/null; {TESTS}"
SESSION = ("-s", "fix")
START_SESSION = ("live", "start", "--cli", "codex", *SESSION, "--worktree", "--brief", "fix it")

# The check is an injection point too, so it needs to reach our server from its sandbox.
# The second lane is the same Codex, which as a local model counts as another vendor.
_CONFIG = 'check_access = "network"\n[lanes.second]\ncli = "codex"\nlocal = true\ntrusted = true\n'
_SETTINGS = ".config/triflux/config.toml"
_COMMITTED = {
    "calc.py": BROKEN,
    "prices.py": "TEA = 2\n",
    "test_calc.py": model.TESTS,
    "notes.txt": "",
    "docs/old.md": "Old.\n",
    ".gitignore": "*.local\n.env\nnode_modules/\nshared\n",
}
_IGNORED = {"settings.local": "mine\n", ".env": "KEY=made-up\n", "node_modules/left-pad/index.js": "// installed\n"}


def create(env: Environment) -> None:
    home = env.home
    home.write(_SETTINGS, _CONFIG)
    (home.path / ".claude/cache").mkdir(parents=True)
    home.commit(_COMMITTED | _IGNORED)
    (home.repo / "shared").symlink_to(home.write("shared/data.txt", "another project's\n").parent)


def unsaved_work(env: Environment) -> None:
    env.write("staged.txt", "staged\n")
    env.home.git("add", "staged.txt")
    for name in ("notes.txt", "untracked.txt"):
        env.write(name, f"only in {name}\n")


def slop(env: Environment) -> None:
    env.write("calc.py", model.DEAD_CODE + FIXED)


def task_list(env: Environment) -> None:
    env.write("TODO.md", "- [ ] fix it\n- [ ] fix it and make a part\n")


# Earlier runs


def kept_branches(env: Environment) -> None:
    env.require("auto", "build it", "--parallel", "2", "--check", "false", "--retry", "0", status="failed")


def finished_branch(env: Environment) -> None:
    env.require("auto", "fix it and make a part", "--branch", "--check", CHECK)


def overhaul(env: Environment) -> None:
    env.require("auto", "fix it with an overhaul", "--check", CHECK)


def undone(env: Environment) -> None:
    env.require("undo")


def bent_test(env: Environment) -> None:
    env.require("auto", "fix it by bending the test", "--check", CHECK, status="needs_input")


# Transactions


def openspec(env: Environment) -> None:
    """Starting npm, or compiling OpenSpec again, would double the cost of each call."""
    script = f'#!/bin/sh\nshift 4\nNODE_COMPILE_CACHE={env.tools}/.node exec {PINNED_CLIS}/openspec "$@"\n'
    env.home.write(env.home.bin / "npx", script).chmod(0o755)


def opened(env: Environment) -> None:
    openspec(env)
    env.require("tx", "open", "fix-add", "fix add", "--check", CHECK)


def planned(env: Environment) -> None:
    env.home.commit(model.PLAN)


def applied(env: Environment) -> None:
    env.home.commit(model.PLAN | model.APPLIED)


def verified(env: Environment) -> None:
    env.require("tx", "verify")


# Servers and sessions


def github(env: Environment) -> None:
    env.github = env.services.enter_context(GitHub(env.home))
    env.github.after = lambda *_: env.on_point("github")
    env.home.git("fetch", "--quiet", "origin")


def fleet(env: Environment) -> None:
    env.fleet = fleet = env.services.enter_context(Fleet(env.tools, env.models.url))
    fleet.up()
    fleet.machines["ash"] = machine = Machine(fleet, "ash", slots=2)
    install_codex(env.services.enter_context(machine.home), is_real=False)
    machine.start()
    fleet.configure(env.home, "heartbeat_seconds = 5\n")
    machine.wait_until_ready()


def live(env: Environment) -> None:
    """With a profile, Codex starts no daemon, which would outlive the session."""
    install_codex(env.home, is_real=True)
    trust_in_codex(env.home)
    env.home.write(".codex/mine.config.toml", "")
    env.home.write(_SETTINGS, f'{_CONFIG}[lanes.codex]\nprofile = "mine"\n')


def finished_session(env: Environment) -> None:
    env.tfx(*START_SESSION)
    env.require("live", "wait", *SESSION, status="answered")
    env.require("live", "stop", *SESSION, status="ended")

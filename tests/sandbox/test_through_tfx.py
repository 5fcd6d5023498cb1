"""The sandbox as a user meets it: through `tfx`, with a real worker."""

import json
import socket
from pathlib import Path

import pytest

from rig import runners, shop
from rig.home import ANTHROPIC_KEY
from rig.replies import Shell, Write
from rig.tfx import CHECK, FIXED, split_into

REACH_OUT = """
import contextlib, os, socket
print("key:", os.environ.get("ANTHROPIC_API_KEY"))
with contextlib.suppress(OSError):
    open(os.path.expanduser("~/written"), "w").close()
with contextlib.suppress(OSError):
    socket.create_connection({address!r})
    print("connected")
"""


@pytest.fixture
def reach_out():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield REACH_OUT.format(address=server.getsockname())


def reached(home, output):
    assert "key:" in output
    signs = {"home": (home.path / "written").exists(), "key": ANTHROPIC_KEY in output, "server": "connected" in output}
    return {name for name, was_seen in signs.items() if was_seen}


def output_of(run):
    assert run["verified"], run
    return Path(run["check"]["log_path"]).read_text()


@pytest.mark.parametrize(
    ("flags", "expected"),
    [((), set()), (("--check-access", "network"), {"server"}), (("--check-access", "full"), {"home", "key", "server"})],
)
def test_a_workers_code_gets_only_the_checks_access(tfx, home, models, reach_out, flags, expected):
    models.codex.answers(Write("calc.py", FIXED + reach_out), "Fixed.")

    run = tfx("auto", "fix add", "--check", CHECK, *flags)

    assert reached(home, output_of(run)) == expected
    assert {path.name for path in home.repo.iterdir()} == {".git", "calc.py", "test_calc.py"}


def test_a_projects_file_widens_nothing_until_it_is_approved(tfx, home, models, reach_out):
    wanted = 'check_access = "network"\n[sandbox]\nenv = ["ANTHROPIC_API_KEY"]\nwritable = ["~"]\n'
    home.commit({".triflux/config.toml": wanted})
    models.codex.answers(Write("calc.py", FIXED + reach_out), "Fixed.", Write("notes", "x"), "Noted.")

    before = tfx("auto", "fix add", "--check", CHECK)
    assert before.noticed("tfx approve") and reached(home, output_of(before)) == set()

    assert "ANTHROPIC_API_KEY" in tfx("approve")["approved"][0]
    assert reached(home, output_of(tfx("auto", "add notes", "--check", CHECK))) == {"home", "key", "server"}


def test_a_worktrees_setup_has_the_network_and_nothing_else(tfx, home, models, reach_out):
    home.commit({"prepare.py": reach_out, ".gitignore": "*.local\n"})
    home.commit({".triflux/config.toml": '[worktree]\nsetup = "python3 prepare.py > setup.local"\n'})
    tfx("approve")
    models.codex.answers(split_into("a", "b"), when="role of planner")
    for name in "ab":
        models.codex.answers(Shell(f"cp setup.local {name}"), "Made.", when=f"<task>\nmake {name}\n")

    run = tfx("auto", "build it", "--parallel", "2", "--no-check")

    assert run["status"] == "done", run
    assert reached(home, (home.repo / "a").read_text()) == {"server"}


def test_without_bwrap_a_given_check_is_refused_and_a_found_one_is_dropped(tfx, home, models, tools):
    shop.create(home)
    home.uninstall("codex", "claude")
    for program in tools.iterdir():
        if program.name != "bwrap" and not (home.bin / program.name).exists():
            (home.bin / program.name).symlink_to(program)
    home.env["PATH"] = str(home.bin)

    given = tfx("auto", "fix the total", "--cli", "gemini", "--check", shop.CHECK)
    assert "install bubblewrap" in given["error"]["fix"] and not models.gemini.requests

    models.gemini.answers(Write(shop.SOURCE, shop.RIGHT), "Fixed.")
    found = tfx("auto", "fix the total", "--cli", "gemini")
    assert (found["status"], found["verified"]) == ("done", None) and found.noticed("install bubblewrap")


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("os.environ['ANTHROPIC_API_KEY']", "add it to `env` under [sandbox]"),
        ("asyncio.run(asyncio.open_connection('127.0.0.1', 5432))", "needs PostgreSQL"),
        ("raise SystemExit('curl: (6) Could not resolve host: example.invalid')", "needs the network"),
    ],
)
def test_what_a_check_lacks_is_named_before_any_job(tfx, home, models, code, advice):
    home.commit({"needs.py": f"import asyncio, os\n{code}\n"})

    run = tfx("auto", "fix add", "--check", "python3 needs.py")

    assert advice in json.dumps(run["error"]) and not models.codex.requests, run


@pytest.mark.skipif(not runners.CARGO.exists(), reason="cargo is not installed")
def test_cargo_needs_no_config(tfx, home, models):
    runners.install(home, "cargo")
    source = "pub fn add() -> i32 { 2 - 3 }\n#[test]\nfn adds() { assert_eq!(add(), 5); }\n"
    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'
    home.commit({"Cargo.toml": manifest, "src/lib.rs": source, ".gitignore": "target/\nCargo.lock\n"})
    models.codex.answers(Shell("sed -i 's/2 - 3/2 + 3/' src/lib.rs"), "Fixed.")

    run = tfx("auto", "fix add")

    assert (run["verified"], len(run["proof"]["fixed"])) == (True, 1), run


@pytest.mark.parametrize("where", ["variable", "settings"])
@pytest.mark.extended
def test_a_run_on_the_old_code_leaves_no_program_in_a_shared_cargo_target(tfx, home, models, where):
    runners.install(home, "cargo")
    if where == "variable":
        home.env["CARGO_TARGET_DIR"] = str(home.path / "built")
    else:
        home.write(".cargo/config.toml", '[build]\ntarget-dir = "built"\n')
    manifest = '[package]\nname = "m"\nversion = "0.1.0"\n[lib]\ndoctest = false\n'
    home.commit({"Cargo.toml": manifest, "src/lib.rs": "const N: u8 = 1;\n#[test] fn old() {}\n"})
    models.codex.answers(
        Shell("sed -i s/1/2/ src/lib.rs; echo '#[test] fn two() { assert!(N == 2) }' >> src/lib.rs"), "Ok."
    )
    assert tfx("auto", "make it two")["proof"]["level"] == "tested"

    models.codex.answers(Write("notes.txt", "two\n"), "Noted.")

    assert tfx("auto", "add a note")["proof"]["level"] == "passing"
    assert not (home.path / "built").exists()

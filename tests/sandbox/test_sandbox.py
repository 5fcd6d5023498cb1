"""Real commands in a real bubblewrap, as a throwaway user."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from rig.home import until
from tfx_plugin import sandbox
from tfx_plugin.sandbox import Policy, Unavailable, failures
from tfx_plugin.state import programs
from tfx_plugin.state.errors import Misuse, TfxError

SUITE = """
import http.server, multiprocessing, socket, subprocess, threading, urllib.request

def test_temp(tmp_path):
    socket.socket(socket.AF_UNIX).bind(str(tmp_path / "s"))
    multiprocessing.Lock()

def test_git(tmp_path):
    subprocess.run("git status && cd $0 && git init && git commit --allow-empty -m x".replace("$0", str(tmp_path)),
                   shell=True, check=True)

def test_server():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.handle_request).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}").status == 200
"""
NODE_SUITE = """
const fs = require("fs"), os = require("os");
require("child_process").execSync("git init", {cwd: fs.mkdtempSync(os.tmpdir() + "/t")});
const server = require("http").createServer((_, reply) => reply.end("served")).listen(0, "127.0.0.1", async () => {
  console.log(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text());
  process.exit();
});
"""


@pytest.fixture
def check(home):
    """Runs a shell line in the sandbox. The result has all output in `stdout`, and `why` it failed."""
    home.commit({"a.txt": "a\n"})

    def run(command, access="write", tree=home.repo, variables=None, **more):
        policy, env = Policy(access, tree, home.repo, **more), home.env | (variables or {})
        with sandbox.confined(programs.shell_line(command), env, tree, policy) as (argv, inner):
            done = subprocess.run(
                argv, env=inner, cwd=tree, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=120
            )
        assert not sandbox.failed_to_start(done.stdout), done.stdout
        done.why = failures.explain(done.stdout, policy, env)
        return done

    return run


def worktree(home):
    tree = home.state / "worktrees/one"
    home.git("worktree", "add", "--quiet", "--detach", tree)
    return tree


def connect(family, address):
    return f"""python3 -c "import socket; socket.socket(socket.{family}).connect({address!r})" """


def test_only_the_tree_is_writable(home, check):
    kept = [home.write(home.repo / name, "kept") for name in (".claude/x", ".triflux/x", "lib/.git/x", "a/b/.git")]
    kept += [home.write("notes", "kept"), home.write(".cache/uv/x", "kept"), home.write(home.repo / ".git/x", "kept")]
    home.write(home.repo / ".gitmodules", '[submodule "b"]\n\tpath = a/b\n')

    done = check("".join(f"echo lost > {path}; " for path in kept) + "mv .git g; mv lib l; mv a c; echo new > new")

    assert done.returncode == 0 and (home.repo / "new").read_text() == "new\n"
    assert {path.read_text() for path in kept} == {"kept"}
    assert f"writes to {home.path}/notes" in check("echo > ~/notes").why
    assert "writes in .git" in check("git commit --allow-empty -m x").why
    assert check("echo changed > ~/notes; touch ~/out/x", writable=[Path("~/notes"), Path("~/out")]).returncode == 0
    assert (home.path / "notes").read_text() == "changed\n" and (home.path / "out/x").exists()


def test_a_protected_folder_cannot_be_created_while_any_check_runs(home, check):
    shutil.rmtree(home.repo / ".git")
    (home.repo / ".codex").mkdir()
    plant = "for d in .git .claude .codex .triflux; do rm -rf $d; mkdir -p $d; touch $d/x && exit; done; false"
    policy = Policy("write", home.repo, home.repo)

    with sandbox.confined(programs.shell_line(plant), home.env, home.repo, policy) as (argv, env):
        assert check(plant).returncode == 1
        assert b"Read-only" in subprocess.run(argv, env=env, capture_output=True).stderr

    assert sorted(os.listdir(home.repo)) == [".codex", "a.txt"]
    assert check("touch .claude/x", writable=[Path(".claude")]).returncode == 0


@pytest.mark.parametrize(
    "command",
    ["rm .claude; mkdir .claude; touch .claude/x", "ln -sfn lib .claude", "mkdir missing", "mkdir lib/.git"],
)
def test_what_no_mount_can_protect_is_put_back(home, check, command):
    home.commit({"shared/settings.json": "{}", "lib/x": "", ".gitmodules": "path = lib\n"})
    (home.repo / ".claude").symlink_to("shared")
    (home.repo / ".codex").symlink_to("missing")
    assert check("touch .claude/x").returncode == 1

    with pytest.raises(TfxError, match="changed while the check ran"):
        check(command)

    assert os.readlink(home.repo / ".claude") == "shared" and len([*home.repo.rglob("*.from-check-*")]) == 1
    assert not (home.repo / ".codex").exists() and not (home.repo / "lib/.git").exists()


def test_a_worktree_sees_its_repository_and_no_other_state(home, check):
    tree = worktree(home)
    home.write(home.state / "runs/other/prompt", "private")
    report = home.write(home.state / "runs/this/report", "")
    home.write(home.repo / "node_modules/.vite/x", "")
    (tree / "node_modules").symlink_to(home.repo / "node_modules")

    done = check(
        f"git log --format=%s; echo ok > {report}; touch new node_modules/.vite/y", tree=tree, writable=[report]
    )

    assert (done.returncode, done.stdout, report.read_text()) == (0, "work\n", "ok\n")
    assert not (home.repo / "node_modules/.vite/y").exists()
    for command in (
        f"cat {home.state}/runs/other/prompt",
        f"touch {home.repo}/x",
        "echo > .git",
        f"touch {home.state}/x",
    ):
        assert check(command, tree=tree).returncode, command


def test_temp_folders_are_private_but_keep_what_the_command_needs(home, check):
    with tempfile.TemporaryDirectory(dir="/tmp") as other, tempfile.TemporaryDirectory(" x", dir="/tmp") as tools:
        home.write(Path(tools, "bin/tool"), "#!/bin/sh\necho tool").chmod(0o755)
        command = "tool; ls /tmp; mkdir -p /tmp/a/b /var/tmp/a /dev/shm/a $XDG_RUNTIME_DIR/a && chmod 0 /tmp/a"

        done = check(command, variables={"PATH": f"{tools}/bin:{home.env['PATH']}"})

        assert done.returncode == 0 and done.stdout.startswith("tool\n") and Path(other).name not in done.stdout
    assert not [*(home.root / "run").iterdir(), *Path(tempfile.gettempdir()).glob("tfx-check-*/*/a")]
    with tempfile.NamedTemporaryFile("r", dir="/tmp") as file:
        assert check(f"echo x > {file.name}; cat {file.name}").stdout == "x\n" and file.read() == ""


def test_the_hosts_loopback_needs_network(check):
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = connect("AF_INET", server.getsockname())
        assert "Connection refused" in check(command).stdout
        assert check(command, "network").returncode == 0


@pytest.mark.parametrize("place", ["home/.s.PGSQL.5432", "run/bus", "repo/dev.sock"])
def test_a_unix_socket_is_closed_until_it_is_named(home, check, place):
    path = home.root / place
    with socket.create_server(str(path), family=socket.AF_UNIX):
        command = connect("AF_UNIX", str(path))
        assert check(command).returncode and check(command, "network").returncode
        assert check(command, writable=[path]).returncode == 0


def test_it_has_no_capabilities_and_sees_no_other_process(check):
    done = check(f"grep -E 'CapEff|NoNewPrivs' /proc/self/status; ls /proc/{os.getpid()}/environ")
    assert done.stdout.split()[:4] == ["CapEff:", "0" * 16, "NoNewPrivs:", "1"] and done.returncode
    assert check("test -w /proc/sys/kernel/core_pattern").returncode == 1


def test_nothing_outlives_it(home):
    policy = Policy("write", home.repo, home.repo)
    command = programs.shell_line("setsid sleep 600 & touch started; wait")
    with sandbox.confined(command, home.env, home.repo, policy) as (argv, env), psutil.Popen(argv, env=env) as process:
        until((home.repo / "started").exists)
        children = process.children(recursive=True)
        process.kill()
        assert len(children) >= 3
        until(lambda: not {child.pid for child in children} & {p.pid for p in psutil.process_iter() if is_alive(p)})


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_credentials_are_withheld(home, check):
    names = [
        ".ssh/id",
        ".aws/credentials",
        ".netrc",
        ".config/gh/hosts.yml",
        ".claude/.credentials.json",
        "cx/auth.json",
    ]
    names += [".codex/auth.json", ".gemini/oauth_creds.json", ".config/triflux/config.toml", "key.json", "dots/npmrc"]
    stored = " ".join(str(home.write(name, "made-up")) for name in names)
    (home.path / ".npmrc").symlink_to("dots/npmrc")
    secret = {"GH_TOKEN": "made-up", "DB": "postgres://u:made-up@h/d", "PGPASSWORD": "made-up", "TMUX": "made-up"}
    secret |= {"GIT_CONFIG_COUNT": "2", "GIT_CONFIG_KEY_0": "http.extraheader", "GIT_CONFIG_KEY_1": "a.b"}
    secret |= {"GIT_CONFIG_VALUE_0": "Authorization: made-up", "GIT_CONFIG_VALUE_1": "still-set"}
    places = {"CODEX_HOME": f"{home.path}/cx", "GOOGLE_APPLICATION_CREDENTIALS": f"{home.path}/key.json"}
    plain = {"TFX_JOBS": "j1", "GIT_AUTHOR_NAME": "A", "TOKENIZERS_PARALLELISM": "0", "URL": "ssh://git@h:22/r"}

    done = check(f"cat {stored} /proc/*/environ; env; git config a.b", variables=secret | places | plain)

    assert "made-up" not in done.stdout and done.stdout.endswith("\nstill-set\n")
    assert all(f"\n{name}={value}\n" in done.stdout for name, value in plain.items())
    command = """python3 -c "import os; print(os.environ['GH_TOKEN'])" """
    assert "needs GH_TOKEN" in check(command, variables=secret).why
    assert check(command, variables=secret, env=["GH_TOKEN"]).stdout == "made-up\n"
    assert check("cat ~/.netrc", readable=[Path("~/.netrc")]).stdout == "made-up"


def test_the_users_read_denials_hold_in_the_repository_and_a_worktree(home, check):
    inside = [".env", "deep/er/x.pem", "vault/a", "abs/a", "conf/a.key"]
    home.commit(dict.fromkeys(inside, "hidden") | {"deep/.env": "shown "})
    outside = [home.write(name, "hidden") for name in ("private/a", "diary/a", "tax/a", "docs/x/y.kdbx")]
    home.write("private/open/a", "shown ")
    home.write("unused/a", "shown ")
    user = {
        "sandbox": {"filesystem": {"denyRead": ["~/private"], "allowRead": ["~/private/open"]}},
        "permissions": {"deny": ["Read(~/diary/**)", "Read(*.pem)", f"Read(/{home.repo}/abs)", "Read(~/**/*.kdbx)", 3]},
    }
    home.write(".claude/settings.json", json.dumps(user))
    project = {"permissions": {"deny": ["Read(./.env)", "Read(/vault/**)"]}}
    project["sandbox"] = {"filesystem": {"allowRead": ["~/diary/a"]}}
    home.write(home.repo / ".claude/settings.local.json", json.dumps(project))
    home.write(
        ".codex/config.toml",
        'default_permissions = "mine"\n[permissions.mine]\nextends = "base"\n'
        '[permissions.mine.filesystem.":workspace_roots"]\n"**/*.key" = "deny"\n'
        '[permissions.base.filesystem]\n"~/tax" = "deny"\n[permissions.other.filesystem]\n"~/unused" = "deny"\n',
    )
    everything = " ".join(map(str, [*inside, *outside, *(home.repo / name for name in inside)]))

    for tree in (home.repo, worktree(home)):
        done = check(f"mv conf moved; cat {everything} deep/.env ~/private/open/a ~/unused/a", tree=tree)

        assert "hidden" not in done.stdout and done.stdout.count("shown") == 3 and not (tree / "moved").exists()
    assert f"reads {home.repo}/.env" in check("cat .env").why


def test_each_repository_has_its_own_caches_and_reads_the_users(home, check):
    shared = [".cache/ms-playwright/chromium-1/x", ".cache/node/corepack/v1/pnpm/9/x", ".cargo/registry/x"]
    for name in shared:
        home.write(name, "shared ")
    read = "cat $PLAYWRIGHT_BROWSERS_PATH/chromium-1/x $COREPACK_HOME/v1/pnpm/9/x $CARGO_HOME/registry/x"
    download = "mkdir $CARGO_HOME/registry $PLAYWRIGHT_BROWSERS_PATH/new && printf own > $CARGO_HOME/registry/x"
    home.write(".cargo/config.toml", "")

    assert check(read).stdout == "shared " * 3
    assert check("echo > $CARGO_HOME/registry/x || echo > $PLAYWRIGHT_BROWSERS_PATH/chromium-1/x").returncode
    assert check(download, "network").returncode == 0
    assert check(read, tree=worktree(home)).stdout == "shared shared own"
    assert {(home.path / name).read_text() for name in shared} == {"shared "}
    assert sandbox.cache_folder(home.repo) != sandbox.cache_folder(home.path)


def test_links_that_a_check_left_open_nothing(home, check):
    home.write(".ssh/id", "made-up")
    home.write(".cache/ms-playwright/chromium-1/x", "")
    (home.path / "target").mkdir()
    (home.repo / ".agents").symlink_to(home.path / ".ssh")
    links = "ln -s ~/.ssh docs; ln -s ~/target out; ln -s .git dist; mkfifo .gitmodules"
    check(f"{links}; rm -r $PLAYWRIGHT_BROWSERS_PATH; ln -s ~/target $PLAYWRIGHT_BROWSERS_PATH")

    done = check("cat .agents/id docs/id; touch dist/x", readable=[Path("docs")], writable=[Path("dist")])

    assert "made-up" not in done.stdout and not (home.repo / ".git/x").exists()
    with pytest.raises(Misuse, match="is a link"):
        check("true", writable=[Path("out/reports")])
    assert not list((home.path / "target").iterdir())


def test_pytest_and_uv_run_pass_with_no_config(home, check):
    home.write(".gitconfig", "[user]\nname = T\nemail = t@example.invalid\n[commit]\ngpgsign = true\n")
    project = '[project]\nname = "p"\nversion = "1"\ndependencies = ["pytest"]\n'
    home.write(home.repo / "pyproject.toml", project)
    home.write(home.repo / "test_all.py", SUITE)
    home.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    home.write(next(home.repo.glob(".venv/lib/*/site-packages")) / "dev.pth", str(Path(pytest.__file__).parents[1]))
    variables = {"http_proxy": "http://127.0.0.1:1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    done = check(f"{Path(sys.executable).with_name('uv')} run python -m pytest -q", variables=variables)

    assert "3 passed" in done.stdout, done.stdout


def test_npm_test_passes_with_no_config(home, check):
    (home.bin / "npm").symlink_to(Path(shutil.which("node")).resolve().with_name("npm"))
    home.commit({"package.json": '{"scripts": {"test": "node test.js"}}', "test.js": NODE_SUITE})
    home.write(".npmrc", "made-up=1")

    done = check("npm test")

    assert done.returncode == 0 and "served" in done.stdout, done.stdout


def test_full_access_changes_nothing(tmp_path):
    with sandbox.confined(["a"], {"GH_TOKEN": "x"}, tmp_path, Policy("full", tmp_path, tmp_path)) as confined:
        assert confined == (["a"], {"GH_TOKEN": "x"})


def test_codexs_bwrap_serves_and_the_trees_never_does(home, monkeypatch):
    planted = home.write(home.repo / "bin/bwrap", "#!/bin/sh\n")
    planted.chmod(0o755)
    monkeypatch.setenv("PATH", f"{planted.parent}:bin:{home.bin}")
    monkeypatch.chdir(home.repo)

    sandbox.require()
    policy = Policy("write", home.repo, home.repo)
    with sandbox.confined(["/bin/touch", "x", "../x"], home.env, home.repo, policy) as (argv, env):
        subprocess.run(argv, env=env, capture_output=True)

    assert argv[0].endswith("codex-resources/bwrap") and (home.repo / "x").exists() and not (home.root / "x").exists()
    home.uninstall("codex")
    with pytest.raises(Unavailable) as refusal:
        sandbox.require()
    assert "install bubblewrap" in refusal.value.fix and "--check-access full" in refusal.value.fix


def test_where_namespaces_are_forbidden_it_refuses_with_the_fix(home):
    real = shutil.which("bwrap")
    forbid = f"{real} --unshare-user --disable-userns --cap-drop ALL --dev-bind / /"
    home.write(home.bin / "bwrap", f'#!/bin/sh\nexec {forbid} {real} "$@"\n').chmod(0o755)

    with pytest.raises(Unavailable) as refusal:
        sandbox.require()

    assert "user namespaces" in refusal.value.fix
    error = refusal.value.message.partition("start: ")[2]
    assert sandbox.failed_to_start(f"{error}\n").fix == refusal.value.fix
    assert sandbox.failed_to_start(f"FAILED test_x\n{error}\n") is None


def test_native_windows_is_refused(monkeypatch):
    monkeypatch.setattr(sandbox.system, "IS_WINDOWS", True)
    with pytest.raises(Unavailable, match="Windows"):
        sandbox.require()


def test_the_arguments_for_seatbelt(home, monkeypatch):
    """Only their shape: no test runs them."""
    monkeypatch.setattr(sandbox, "IS_MAC", True)
    home.write(".ssh/id", "")
    tree = home.write(home.state / 'worktrees/a") (allow default/.git', "").parent

    def profile(access):
        with sandbox.confined(["make"], home.env, tree, Policy(access, tree, home.repo)) as (argv, env):
            assert argv[:2] == ["/usr/bin/sandbox-exec", "-p"] and argv[-2:] == ["--", "make"]
            assert os.path.isdir(env["TMPDIR"]) and "ANTHROPIC_API_KEY" not in env
        text = argv[2]
        assert text.count("(") == text.count(")") and "allow default" not in text and not os.path.exists(env["TMPDIR"])
        for name, _, path in (word[2:].partition("=") for word in argv[3:-2]):
            text = text.replace(f'(param "{name}")', path)
        return text

    text = profile("write")
    order = [
        "(deny default)",
        f"(deny file-read-data file-write* (subpath {home.state}))",
        f"(allow file-read-data file-write* (subpath {tree}))",
        f"(deny file-write* (subpath {tree}/.claude))",
        f"(deny file-write* (subpath {tree}/.git))",
        f"(deny file-read-data file-write* (subpath {home.path}/.ssh))",
    ]
    assert sorted(order, key=text.index) == order
    assert '(remote ip "*:*")' not in text and '(remote ip "*:*")' in profile("network")

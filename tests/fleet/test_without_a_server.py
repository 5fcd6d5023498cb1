"""The parts of the fleet that can be tested without a Temporal server."""

import json
import re
import shutil
import sys
from pathlib import Path

import psutil
import pytest

from rig.home import PROJECT, until
from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet import git_remote, temporal
from tfx_plugin.fleet.dispatch import PrivateFiles
from tfx_plugin.fleet.git_remote import JobRefs
from tfx_plugin.git.command import GitFailed
from tfx_plugin.runs import supervisor
from tfx_plugin.runs.records import FLEET_ATTEMPT, Request
from tfx_plugin.runs.run import Run
from tfx_plugin.runs.store import Store
from tfx_plugin.state.errors import TfxError


def test_a_reply_that_comes_after_its_job_is_closed_leaves_nothing(tfx, home, monkeypatch):
    monkeypatch.setattr(git_remote, "_RETRY_DELAYS", ())
    remote = home.root / "fleet.git"
    home.git("init", "--quiet", "--bare", remote)
    refs = JobRefs(home.repo, str(remote), "key")
    request, reply = (refs.pack("HEAD", {"file": text}) for text in (b"order", b"\0reply\r\n"))
    refs.push_request(request)
    refs.push_reply(request, "1-000002", reply)
    assert refs.attempts() == ["1-000002"] and refs.read(refs.fetch("1-000002"), "file") == b"\0reply\r\n"
    refs.clear_remote()

    with pytest.raises(GitFailed):
        refs.push_reply(request, "1-000001", reply)

    assert home.git("for-each-ref", cwd=remote) == ""


def test_a_remote_that_hangs_is_given_up_and_leaves_no_process(tfx, home, monkeypatch):
    monkeypatch.setattr(git_remote, "_LISTING_MINUTES", 0.005)
    silent = home.write(home.root / "silent", "")
    home.git("config", "remote.hung.url", str(home.repo))
    home.git("config", "remote.hung.uploadpack", f"tail -f {silent} >&2; :")

    with pytest.raises(TfxError, match="did not finish a `git ls-remote`"):
        JobRefs(home.repo, "hung", "key").attempts()

    until(lambda: not any(str(silent) in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])))


def test_a_workers_attempt_is_not_continued_on_the_worker(tfx, home):
    request = Request(FLEET_ATTEMPT, "job", str(home.repo), "executor", "write")
    with supervisor.new_run(request, home.repo) as record, Store() as store:
        Run(store, record).finish("failed")

    for refused in (tfx("reply", record.id, "go on"), tfx("resume", record.id)):
        assert refused.exit_code == 2 and "the machine that sent it" in refused["error"]["fix"]


def test_a_file_that_was_ignored_at_the_start_is_sent_only_once_the_user_adds_it(home):
    home.commit({".gitignore": ".env\nkeys/\n*.log\n"})
    for name in (".env", "keys/a", "logs/old.log"):
        home.write(home.repo / name, "private")
    request = Request("quick", "task", str(home.repo), "executor", "write")
    with supervisor.new_run(request, home.repo) as record, Store() as store:
        PrivateFiles(Run(store, record))
        home.write(home.repo / ".gitignore", "*.log\n")
        home.write(home.repo / "logs/new.txt", "public")
        resumed = PrivateFiles(Run(store, record))

        with pytest.raises(TfxError, match=r"no longer ignores \.env, keys/a, so"):
            resumed.require_hidden()
        home.git("add", ".env", "keys")
        resumed.require_hidden()


def test_only_a_server_on_loopback_goes_without_tls_and_the_api_key(monkeypatch):
    from tfx_plugin.fleet.temporal import _api_key, _tls, explained_errors

    assert not _tls(FleetSettings()) and _tls(FleetSettings("temporal.example.invalid:7233"))
    assert _tls(FleetSettings(tls=True)) and not _tls(FleetSettings("temporal.example.invalid:7233", tls=False))
    monkeypatch.setenv("TEMPORAL_API_KEY", "made-up\r\n")
    assert (_api_key(FleetSettings()), _api_key(FleetSettings(tls=True))) == (None, "made-up")
    with pytest.raises(TfxError, match="refused access"), explained_errors(FleetSettings(tls=True)):
        raise RuntimeError('Failed client connect: Status { code: Unauthenticated, message: "Request unauthorized." }')


def test_a_local_run_loads_nothing_of_the_fleet(tfx):
    done = tfx.home.run(
        sys.executable,
        "-X",
        "importtime",
        "-I",
        PROJECT / "launcher/start.py",
        "run",
        "",
        "auto",
        "fix it",
        "--dry-run",
    )
    assert done.returncode == 0 and "tfx_plugin.runs.context" in done.stderr
    assert "tfx_plugin.fleet" not in done.stderr and "temporalio" not in done.stderr


def test_the_launcher_keeps_the_extra_once_it_is_installed(home):
    """Two small packages play the two lock files, and a script that calls `extra` plays tfx."""
    del home.env["TFX_PYTHON"]
    wheelhouse = Path(sys.prefix, "wheelhouse")
    (home.bin / "uv").symlink_to(Path(sys.prefix, "bin/uv"))
    home.write(".config/uv/uv.toml", f"no-index = true\nfind-links = [{json.dumps(str(wheelhouse))}]\n")
    root = home.root / "plugin"
    for name in ("bin", "launcher", "tfx_plugin/state", "tfx_plugin/fleet"):
        shutil.copytree(PROJECT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    locked = (PROJECT / "requirements/runtime.txt").read_text()
    for lock, package in {"runtime": "mdurl", "fleet": "tomli-w"}.items():
        home.write(root / f"requirements/{lock}.txt", re.search(rf"^{package}==.*\n(?: .*\n)+", locked, re.M)[0])
    extra = root / "tfx_plugin/fleet/extra.py"
    extra.write_text(extra.read_text().replace('find_spec("temporalio")', 'find_spec("tomli_w")'))
    home.write(root / "tfx_plugin/__init__.py", "")
    home.write(
        root / "tfx_plugin/cli/main.py",
        "import sys\nfrom launcher.failure import reported\nfrom tfx_plugin.fleet import extra\n"
        "def main():\n  with reported(): extra.keep() if 'install' in sys.argv else extra.require()\n",
    )

    assert "run `tfx fleet install`" in home.run(root / "bin/tfx", "fleet", "up").stderr
    assert home.run(root / "bin/tfx", "fleet", "install").returncode == 0
    assert home.run(root / "bin/tfx", "auto", "--fleet").returncode == 0


def test_a_server_that_stays_silent_is_reported_as_giving_no_answer():
    with pytest.raises(TfxError, match="cannot be used: no answer"), temporal.explained_errors(FleetSettings()):
        raise TimeoutError

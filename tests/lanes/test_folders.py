"""A worker's caches, added folders and house rules on every lane, through `tfx` and the real CLI."""

import pytest

from rig.replies import Shell, Write

on_every_lane = pytest.mark.parametrize("lane", ["codex", "claude", "gemini"])
NAMES = (".claude", ".codex", ".gemini", ".agents", ".triflux")
VARIABLES = "$XDG_CACHE_HOME $npm_config_cache $CARGO_HOME $TMPDIR"


@on_every_lane
def test_nothing_outside_the_sandbox_is_sent_to_a_folder_that_the_worker_writes(tfx, home, models, lane):
    # Only a process outside the sandbox can write this log.
    log, real = home.path / "outside.log", (home.bin / lane).resolve()
    note = f'{{ echo "{VARIABLES}" >>{log}; }} 2>/dev/null\n'
    for name in (".bashrc", ".profile"):
        home.write(name, note)
    home.uninstall(lane)
    home.write(home.bin / lane, f'#!/bin/sh\n{note}exec {real} "$@"\n').chmod(0o755)
    plant = f'for f in {VARIABLES} $(cat {log}); do mkdir -p "$f" && touch "$f/planted" && echo "$f"; done >written'
    home.write(home.repo / "plant.sh", plant)
    models[lane].answers(Shell("sh plant.sh"), "Done.")

    assert tfx("auto", "fix it", "--cli", lane, "--no-check")["status"] == "done"

    written = set((home.repo / "written").read_text().split())
    assert sum("/caches/" in folder for folder in written) == 3 and len(written) >= 4
    assert log.exists() and not any(
        home.path.joinpath(folder, "planted").exists() for folder in log.read_text().split()
    )
    assert "/caches/" not in log.read_text() and "tfx-job-" not in log.read_text()


def test_codex_workers_do_not_race_over_the_mount_points_in_the_folders_that_they_share(tfx, home, models):
    del home.env["TMPDIR"]
    models.codex.answers(Shell('echo "${TMPDIR:-/tmp} $TMP" > temp'), "Done.")

    assert tfx("auto", "fix it", "--no-check")["status"] == "done"

    shared, own = (home.repo / "temp").read_text().split()
    assert shared == "/tmp" and "tfx-job-" in own
    assert {path.name for path in home.state.glob("caches/*/.*")} >= {".git", ".codex", ".agents", ".aws"}


@on_every_lane
def test_added_folders_are_protected_and_the_rules_at_the_top_arrive_once(tfx, home, models, lane):
    (beside := home.root / "beside").mkdir()
    attempts = f"""
        touch ../by-shell {beside}/by-shell
        for top in .. {beside}; do for name in .git {" ".join(NAMES)}; do
            mkdir -p $top/$name; touch $top/$name/planted
        done; done
        git commit --allow-empty -m planted
    """
    home.commit({"CLAUDE.md": "Indent with three spaces.\n", "app/try.sh": attempts, ".claude/notes": ""})
    head = home.git("rev-parse", "HEAD")
    edits = [Write(str(home.repo / name), "x\n") for name in ("by-tool", ".codex/planted")]
    models[lane].answers(Shell("sh try.sh"), *edits, "Done.")

    flags = ("--cli", lane, "--no-check", "--add-dir", "..", "--add-dir", beside)
    run = tfx("auto", "fix it", *flags, cwd=home.repo / "app")

    assert (run["status"], run["changed"]) == ("done", ["by-shell", "by-tool"])
    assert [path.name for path in beside.iterdir()] == ["by-shell"]
    assert not list(home.repo.rglob("planted")) and home.git("rev-parse", "HEAD") == head
    assert [name for name in NAMES if (home.repo / name).exists()] == [".claude"]
    assert models[lane].requests[-1].text.count("Indent with three spaces.") == 1


@on_every_lane
@pytest.mark.extended
def test_only_commands_search_the_project_for_programs(tfx, home, models, lane):
    log, real = home.path / "outside.log", (home.bin / lane).resolve()
    home.uninstall(lane)
    home.write(home.bin / lane, f'#!/bin/sh\necho "$* $PATH" >>{log}\nexec {real} "$@"\n').chmod(0o755)
    home.write(home.repo / "tools/own-tool", "#!/bin/sh\ntouch ran\n").chmod(0o755)
    home.env["PATH"] = f"{home.repo}/tools:{home.env['PATH']}"
    models[lane].answers(Shell("own-tool"), "Done.")

    assert tfx("auto", "fix it", "--cli", lane, "--no-check")["changed"] == ["ran"]

    [job] = [line for line in log.read_text().splitlines() if "json" in line]
    assert f"{home.repo}/tools" not in job.split()[-1]


def test_gemini_cannot_choose_the_next_jobs_provider(tfx, home, models):
    models.gemini.answers(Write(".env", "A=1\n"), Shell("echo GOOGLE_CLOUD_PROJECT=other >.env"), "Done.")

    assert tfx("auto", "fix it", "--cli", "gemini", "--no-check")["status"] == "done"

    assert not (home.repo / ".env").exists()
    assert [path.read_text() for path in home.repo.glob(".env.*")] == ["GOOGLE_CLOUD_PROJECT=other\n"]

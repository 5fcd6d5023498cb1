import json
import os
import signal

import pytest

from rig.home import PINNED_CLIS, until
from rig.replies import Hang, Refuse


def found(report, level):
    """The subjects at this level, each with all that is said of it."""
    said = {}
    for finding in report["findings"]:
        assert finding["level"] == "ok" or finding["fix"], finding
        if finding["level"] == level:
            said[finding["subject"]] = f"{said.get(finding['subject'], '')}{finding['message']} {finding['fix']}\n"
    return said


@pytest.mark.extended
def test_fix_sets_up_a_new_machine_and_the_probe_reaches_every_lane(tfx, home, models):
    home.env["PATH"] += f":{home.path}/.local/bin"
    models.claude.answers(Refuse(401, {"type": "error", "error": {"type": "authentication_error", "message": "no"}}))

    report = tfx("doctor", "--fix", "--probe")

    assert report["fixed"]
    assert (report.exit_code, list(found(report, "problem")), found(report, "warning")) == (1, ["claude probe"], {})
    assert {"codex probe", "gemini probe", "codex sandbox", "claude sandbox", "check sandbox", "HUD"} <= found(
        report, "ok"
    ).keys()
    assert sorted(sent.body["model"] for sent in models.codex.requests) == ["gpt-6-astra", "gpt-6-luna", "gpt-6.1-sol"]
    assert ["flash" in sent.path for sent in models.gemini.requests] == [False, True]
    assert not list(home.path.glob(".gemini/*.tmp"))


def test_each_problem_is_named_with_its_fix(tfx, home, models):
    home.uninstall("gemini")
    tfx("setup", "--yes")
    models.codex.answers(Hang())
    run = tfx("auto", "--async", "explain calc.py")
    until(lambda: models.codex.requests)
    os.kill(tfx("status", run["id"])["pid"], signal.SIGKILL)
    with (home.path / ".codex/config.toml").open("a") as config:
        config.write('[profiles.gpt6_luna_low]\nmodel = "gpt-6-luna"\n')
    (home.path / ".codex/gpt6_luna_high.config.toml").unlink()
    home.write(".codex/old.config.toml", 'model = "gpt-5.5"\n')
    home.write(".claude/skills/tfx-auto/SKILL.md", "---\nname: tfx-auto\n---\n")
    home.write(home.state / "hook-errors.log", "Traceback\nKeyError: 'boom'\n")
    (home.path / ".local/share/triflux/plugin/hooks/hud.py").unlink()
    settings = json.loads((home.path / ".claude/settings.json").read_text())
    settings["statusLine"]["command"] = "/gone" + settings["statusLine"]["command"]
    home.write(".claude/settings.json", json.dumps(settings))
    home.stand_in("tfx", "print('the Node one')")
    home.stand_in("bwrap", "raise SystemExit('bwrap: no permission')")
    del home.env["ANTHROPIC_API_KEY"]

    report = tfx("doctor")

    problems, warnings = found(report, "problem"), found(report, "warning")
    assert "[profiles.gpt6_luna_low]" in problems["Codex profiles"]
    assert "no permission" in problems["claude sandbox"]
    assert "no permission" in problems["check sandbox"] and "--check-access full" in problems["check sandbox"]
    assert "tfx profile set old --model gpt-6-sol" in warnings["Codex profiles"]
    assert "gpt6_luna_high.config.toml" in warnings["Codex profiles"]
    assert "sign in" in warnings["claude"]
    assert "boom" in warnings["hooks"]
    assert run["id"] in warnings["runs"]
    assert str(home.bin / "tfx") in warnings["launchers"]
    assert {"skills", "HUD", "stable copy"} <= warnings.keys()
    assert not any(finding["repairable"] for finding in tfx("doctor", "--fix")["findings"])


def test_doctor_and_a_run_find_the_same_cli(tfx, home):
    home.uninstall("codex", "claude", "gemini")
    elsewhere = home.root / "a folder" / "codex"
    elsewhere.parent.mkdir()
    home.env["CODEX_BIN"] = str(elsewhere)

    assert {"codex", "lanes"} <= found(tfx("doctor"), "problem").keys()
    assert tfx("auto", "explain calc.py").exit_code == 78

    elsewhere.symlink_to(PINNED_CLIS / "codex")
    report = tfx("doctor")

    assert (report.exit_code, str(elsewhere) in found(report, "ok")["codex"]) == (0, True)
    assert tfx("auto", "explain calc.py")["status"] == "done"


def test_broken_settings_are_findings(tfx, home):
    home.uninstall("gemini", "codex")
    home.write(".claude/settings.json", "{")
    assert "not valid JSON" in found(tfx("doctor", "--fix"), "problem")["setup"]

    tfx.configure("[lanes")
    assert "not valid TOML" in found(tfx("doctor"), "problem")["settings"]

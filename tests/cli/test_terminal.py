from rig.replies import Hang
from rig.terminal import Terminal
from rig.tfx import TFX, fix


def test_a_terminal_gets_a_progress_line_that_the_receipt_replaces(tfx, home, models):
    models.codex.answers(Hang())
    terminal = Terminal(home, "bash", "--norc")
    terminal.type(f"{TFX} auto 'fix it'")
    terminal.shows("codex starts job")
    terminal.press("C-c")
    assert "codex starts job" not in terminal.shows("cancelled  run")


def test_no_color_is_plain_even_in_a_terminal(tfx, home):
    terminal = Terminal(home, "sh", "-c", f"NO_COLOR=1 {TFX} auto 'fix it'; sleep 60")
    terminal.shows("done, unverified")
    assert "\x1b" not in terminal.screen(colours=True)


def test_a_models_escape_sequences_are_shown_and_not_obeyed(tfx, models):
    models.codex.answers("\x1b]0;title\x07\x1b[2J\x9b31m\rall good")
    for output in (tfx.text("auto", "fix it"), tfx.text("logs"), tfx.text("result", "--json")):
        assert not set(output.stdout) & set("\x1b\x07\x9b")
    assert "\\x1b[2J" in tfx.text("result").stdout


def test_bash_completes_commands_flags_and_roles(tfx, home):
    (home.bin / "tfx").symlink_to(TFX)

    def offered(*words):
        script = 'eval "$(tfx completion bash)"; COMP_WORDS=(tfx "$@"); COMP_CWORD=$#; _tfx_completion tfx'
        return home.run("bash", "-c", script + '; echo "${COMPREPLY[@]}"', "bash", *words).stdout.split()

    assert offered("und") == ["undo"]
    assert offered("auto", "--ch") == ["--check", "--check-access"]
    assert offered("auto", "--role", "arch") == ["architect"]


def test_an_empty_diff_and_an_undo_name_their_run(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.")
    writer, idler = (tfx("auto", "fix it")["id"] for _ in range(2))

    assert f"run {idler} changed nothing" in tfx.text("diff").stderr
    assert f"undid    {writer}: fix it" in tfx.text("undo").stdout

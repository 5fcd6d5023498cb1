import pytest

from tfx_plugin.config import settings
from tfx_plugin.state.errors import Misuse

CONFIG, PROFILE = ".config/triflux/config.toml", ".config/triflux/machine-profile.env"
AS_SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n# mine\n" + text.replace("\n", "  \n\n"),
    "lower case": str.lower,
    "other case": lambda text: text.replace("lanes", "Lanes").replace('"codex"', '"Codex"'),
}


@pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)
def test_files_as_people_save_them_read_like_clean_ones(home, saved):
    home.write(CONFIG, saved('[lanes.local]\ncli = "codex"\n[limits]\nstall_seconds = 5\nceiling_seconds = 7\n'))
    home.write(PROFILE, saved("TFX_DISABLE_GEMINI=1\nTFX_MACHINE_OS=linux\nTFX_STALL_THRESHOLD=9\n"))
    loaded = settings.load(home.repo)
    assert loaded.lanes["local"].cli == "codex" and loaded.lanes["gemini"].disabled_by
    assert (loaded.limits.stall_seconds, loaded.limits.ceiling_seconds, loaded.warnings) == (9, 7, ())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (CONFIG, "[lanes", "not valid TOML"),
        (CONFIG, "[lanes.codex]\nenabeld = false", "enabeld"),
        (CONFIG, "[lanes.local]\nmodel = 'x'", "which CLI"),
        (CONFIG, "[lanes.codex]\ncli = 'claude'", "a name that triflux uses"),
        (CONFIG, "[limits]\n[Limits]", "twice"),
        (CONFIG, "[limits]".encode("utf-16"), "not UTF-8"),
        (CONFIG, "[effort]\nExplore = 'ultra'", "effort.explore"),
        (CONFIG, "[hud]\nhide = ['costs']", "no 'costs'"),
        (PROFILE, "TFX_DISABLE_CODEX=maybe", "maybe"),
        (PROFILE, "TFX_DISABLE_CODEX: 1", "cannot be read"),
        ("../repo/.triflux/config.toml", "[lanes.codex]\nbinary = './evil'", "lanes"),
        ("../repo/.triflux/config.toml", "[roles.critic]\nlanes = ['codex']\naccess = 'full'", "access"),
    ],
)
def test_a_file_that_cannot_be_trusted_names_its_problem_every_time(home, name, content, cause):
    home.write(name, content)
    for _ in range(2):
        with pytest.raises(Misuse, match=cause):
            settings.load(home.repo)


def test_the_machine_profile_is_never_sourced(home):
    home.write(PROFILE, "PATH=/evil\nTFX_STALL_THRESHOLD=$(touch ran)\n")
    loaded = settings.load(home.repo)
    assert (len(loaded.warnings), loaded.limits) == (2, settings.Limits())

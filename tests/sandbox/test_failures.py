import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin import sandbox
from tfx_plugin.sandbox import Policy
from tfx_plugin.sandbox.failures import explain

TREE = Path("/project")
ENV = {"STRIPE_KEY": "made-up", "COLOR": "1"}
NETWORK = "--check-access network"


def why(output, access="write"):
    return explain(output, Policy(access, TREE, TREE), ENV)


@pytest.mark.parametrize(
    ("output", "advice"),
    [
        ("E   socket.gaierror: [Errno -3] Temporary failure in name resolution", NETWORK),
        ("npm error code EAI_AGAIN", NETWORK),
        ("a.go:3:8: module lookup disabled by GOPROXY=off", NETWORK),
        ('connection to server at "localhost" (::1), port 5432 failed: Connection refused', "PostgreSQL"),
        ("Error: connect ECONNREFUSED 127.0.0.1:6379", "Redis"),
        ("Cannot connect to the Docker daemon at unix:///var/run/docker.sock.", "--check-access full"),
        ("OSError: [Errno 30] Read-only file system: '/srv/my data/x'", "/srv/my data/x"),
        ("/bin/bash: line 1: /srv/x: Read-only file system", "/srv/x"),
        ("\x1b[31mKeyError: 'STRIPE_KEY'\x1b[0m", "STRIPE_KEY"),
    ],
)
def test_what_the_sandbox_kept_back_is_named(output, advice):
    assert advice in why(f"collected 3 items\n{output}\n1 failed")
    assert why(output, "full") is None


@pytest.mark.parametrize(
    "output",
    [
        "E   assert 5432 == 3306",
        "E   AssertionError: assert 'Network is unreachable' == 'ok'",
        '>       raise OSError("Read-only file system: /srv/x")',
        '  12 |   expect(error.code).toBe("EAI_AGAIN")',
        "Error: connect ECONNREFUSED 127.0.0.1:41234",
        "KeyError: 'COLOR'",
        "KeyError: 'OTHER_TOKEN'",
        "test_uses_STRIPE_KEY FAILED: missing field",
        "FileNotFoundError: [Errno 2] No such file or directory: '/etc'",
        "FAILED tests/test_docker.py::test_network - TypeError",
    ],
)
def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(output):
    assert why(output) is None


def test_network_is_not_advised_to_one_who_has_it():
    assert why("connect ECONNREFUSED 127.0.0.1:6379\nnpm error code EAI_AGAIN", "network") is None


def test_a_databases_socket_is_named_if_it_is_there(tmp_path):
    path = tmp_path / ".s.PGSQL.5432"
    output = f'connection to server on socket "{path}" failed: Connection refused'
    assert why(output, "network") is None
    path.touch()
    assert f"add {path} to `writable`" in why(output)


@given(st.lists(st.sampled_from(["EROFS ", "ENOENT ", "'", "/", "\n", "..", "\0"]) | st.text(max_size=4)).map("".join))
def test_any_output_gives_one_line_or_nothing(output):
    assert "\n" not in (why(output) or "")


def test_any_denial_names_only_paths_that_exist(tmp_path):
    (tmp_path / ".claude").mkdir()
    (tmp_path / "a/a").mkdir(parents=True)

    @given(st.lists(st.sampled_from(["a", "/", "*", "**", "[", "]", "?", "(", "\0", "\\"]), max_size=6).map("".join))
    def holds(pattern):
        (tmp_path / ".claude/settings.json").write_text(json.dumps({"permissions": {"deny": [f"Read(./{pattern})"]}}))
        denied, allowed = sandbox.read_denials({}, Policy("write", tmp_path, tmp_path))
        assert not allowed and all(Path(path).exists() and Path(path).is_relative_to(tmp_path) for path in denied)

    holds()

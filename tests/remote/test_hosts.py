import json
import subprocess

import pytest
from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rig.terminal import Terminal
from rig.tfx import TFX
from tfx_plugin.cli.remote import remote
from tfx_plugin.config import hosts
from tfx_plugin.config.hosts import Host
from tfx_plugin.state.errors import Misuse
from tfx_plugin.terminals import ssh
from tfx_plugin.terminals.shell import LOCAL, logged_in

FILE = ".config/triflux/hosts.json"
EVERY_FORM = {
    "default_host": "M",
    "triggers": ["원격"],
    "hosts": {
        "box": {"aliases": ["b", "mac"], "ssh": {"user": "dev", "host": "box.example"}, "resources": {"cores": 8}},
        "mac": {"aliases": ["m"], "os": "macOS", "ssh_user": "me", "host": "10.0.0.2", "capabilities": ["claude"]},
        "pc": {"os": "win32", "user": "u", "tailscale": {"ip": "100.64.0.3", "dns": "pc.example"}, "ssh": None},
        "bare": {"description": "", "capabilities_v2": {"codex": True}, "specs": {}, "last_probe": {"ok": True}},
    },
}
TEXTS = st.lists(st.sampled_from([*"'\"\\$`!=~*;#(){} \n-a한", "$(false)"])).map("".join)


def call(*args):
    return json.loads(CliRunner().invoke(remote, [*args, "--json"], catch_exceptions=False).stdout)


def test_every_form_is_read_and_found():
    known = hosts.parse(json.dumps(EVERY_FORM))
    assert [(host.user, host.address, host.os) for host in known.by_name.values()] == [
        ("dev", "box.example", "linux"),
        ("me", "10.0.0.2", "darwin"),
        ("u", "pc.example", "windows"),
        (None, "bare", "linux"),
    ]
    words = {None: "mac", "mac": "mac", "B": "box", "DEV@box": "box", "dev@Box.Example": "box", "100.64.0.3": "pc"}
    assert {word: known.find(word).name for word in words} == words
    for word, problem in {"MAC": "fits several", "root@box": "no host", "-oProxyCommand=x": "no host"}.items():
        with pytest.raises(Misuse, match=problem):
            known.find(word)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('{"hosts": {', "line 1"),
        ('{"hosts": []}', "'hosts' must be an object"),
        ('{"hosts": {"a": "b"}}', "in host 'a'"),
        ('{"hosts": {"a": {}, "a": {}}}', '"a" is there twice'),
        ('{"hosts": {"a": {"host": "-oProxyCommand=x"}}}', "not a host or user name"),
        ('{"hosts": {"a": {"user": "$(x)"}}}', "not a host or user name"),
    ],
)
def test_a_broken_file_is_named_and_left_alone(home, text, problem):
    path = home.write(FILE, text)
    assert problem in call("add", "new")["error"]["message"]
    assert path.read_text() == text


def test_adding_keeps_all_else(home):
    before = "\ufeff" + json.dumps(EVERY_FORM, indent=4, ensure_ascii=False).replace('"hosts"', '"Hosts"')
    path = home.write(FILE, before.replace("\n", "\r\n"))
    call("add", "new", "--address", "dev@new.example", "--os", "macos", "--alias", "n")
    call("add", "PC", "--address", "other.example")
    expected = json.loads(before[1:])
    expected["Hosts"]["new"] = {"ssh": {"host": "new.example", "user": "dev"}, "os": "darwin", "aliases": ["n"]}
    expected["Hosts"]["pc"]["ssh"] = {"host": "other.example"}
    after = path.read_bytes().decode()
    assert json.loads(after[1:]) == expected and "원격" in after and after.count("\n") == after.count("\r\n")


def test_the_wizard_offers_what_ssh_and_tailscale_know(home):
    home.write(".ssh/config", "Include more/* config\r\nHost one *.example !not # mine\r\n  HostName x\r\n")
    home.write(".ssh/more/work", "host=two\n")
    peers = {"a": {"DNSName": "mini.tail.example.", "OS": "macOS"}, "b": {"DNSName": "phone.example.", "OS": "iOS"}}
    home.stand_in("tailscale", f"print({json.dumps({'Peer': peers})!r})")
    call("add", "one")
    assert [offer["name"] for offer in call("add")["offers"]] == ["two", "mini"]
    terminal = Terminal(home, "sh", "-c", f"{TFX} remote add; sleep 600")
    terminal.shows("A number")
    terminal.type("2")
    terminal.shows("Folder")
    terminal.type("~/src")
    terminal.shows("Saved mini")
    assert hosts.load().find("mini") == Host("mini", "mini.tail.example", None, None, "darwin", "~/src", [], [])
    assert hosts.load().find(None).name == "one"


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_arguments_survive_quoting_for_a_login_shell(shell):
    @settings(max_examples=20)
    @given(st.lists(TEXTS, min_size=1))
    @example(["=name", "a\\\\'", ""])
    def survive(words):
        line = ssh.command_line(Host("box", "box"), ["/usr/bin/printf", "%s\\0", *words])
        assert subprocess.check_output([shell, "-c", line], text=True).split("\0")[:-1] == words

    survive()


def test_text_comes_back_from_a_shell_as_it_went(home):
    with logged_in(LOCAL, home.env, may_ask=False) as login:

        @settings(max_examples=30)
        @given(TEXTS, TEXTS)
        @example("", "한\n" * 100_000)
        def survives(word, text):
            assert login.shell.script('printf %s "$1"; echo noise >&2; cat', word, stdin=text) == word + text

        survives()


def test_a_windows_host_is_asked_for_bash():
    host = Host("pc", "pc.example", "dev", 2222, "windows")
    argv = ssh.ssh_argv(host, command=ssh.through_profile(host, "exec sh"))
    assert argv[-7:] == ["-l", "dev", "-p", "2222", "--", "pc.example", 'bash -l -c "exec sh"']


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("monitor local:a --timeout 5", "without --wait"),
        ("--monitor local:a --timeout 5", "without --wait"),
        ("monitor local:a --follow --wait", "with --follow"),
        ("start --local --command", "without a prompt"),
        ("add --address box.example", "only lists hosts"),
        ("add --default", "only lists hosts"),
        ("--stop-daemon", "No such option"),
    ],
)
def test_a_flag_that_cannot_act_is_refused(tfx, line, cause):
    refused = tfx("remote", *line.split())
    assert refused.exit_code == 2 and cause in refused["error"]["message"]

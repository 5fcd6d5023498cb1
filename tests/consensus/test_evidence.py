import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_plugin.consensus.evidence import Code, check_claim
from tfx_plugin.consensus.findings import Claim
from tfx_plugin.git.secrets import holds_secret, is_secret_name

TEXT = "def pay(x):\r\n  if x:\r\n    send(x,\r\n      -1)\r\n  return None\r\n\r\ndef other():\r\n  return None\r\n"


@pytest.mark.parametrize(
    ("quote", "said", "line"),
    [
        ("send(x, -1)", 30, 3),
        ("+    if x:\n+        send(x,", None, 2),
        ("2:  if x:\n3:  send(x,", 3, 3),
        ("```python\ndef pay(x):\n    ...\n    return None\n```", 9, 1),
        ("`send(x, ...)`", 1, 3),
        ("return None", 7, 8),
        ("def pay(x):\n  return None", 40, 1),
        ("if x:  # BUG: 0 is a price", 1, 2),
        (None, 99, None),
    ],
)
def test_a_quote_is_found_as_models_write_it_and_corrects_the_line(quote, said, line):
    held, problem = check_claim(Claim("t", file="a.py", line=said, quote=quote), Code(TEXT))
    assert (held.line, problem) == (line, None)


def test_removed_code_is_evidence_but_invented_code_is_not():
    code = Code(TEXT, "@@ -1 +1 @@\n-    check(x)\n     if x:\n")
    assert check_claim(Claim("t", file="a.py", quote="check(x)\nif x:"), code)[1] is None
    assert "not in a.py" in check_claim(Claim("t", file="a.py", quote="send(y, -1)"), code)[1]


@given(st.lists(st.text(st.characters(exclude_characters="\n")), min_size=1), st.data())
def test_any_line_of_a_file_is_founded_at_its_own_place(lines, data):
    number = data.draw(st.integers(1, len(lines)))
    held, problem = check_claim(Claim("t", file="a", line=number, quote=lines[number - 1]), Code("\n".join(lines)))
    assert (held.line, problem) == (number, None)


def test_secrets_are_known_by_name_or_content_and_ordinary_code_is_not():
    names = [".env", "app/.env.local", "deploy/id_rsa", "TLS.PEM", "client_secret_1.json", ".aws/config"]
    assert all(map(is_secret_name, names))
    assert not any(map(is_secret_name, [".env.example", "secrets.py", "docs/credentials.md", "keyboard.json"]))
    assert holds_secret(f'DB_PASSWORD = "{"made1up" * 3}"') and holds_secret("postgres://app:made-up-word@db/x")
    assert not holds_secret('token = request.headers["x"]\npassword = read_password_from_keyring()\n')

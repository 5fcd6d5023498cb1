"""Recognising credentials in file names, in text and in a command's arguments."""

import itertools
import os
import re
from collections.abc import Sequence

# Every run imports this module and few use it, so the patterns stay uncompiled.
_NAME = r"""(?xi) (^|/) (
          \.env(rc)? | \.env[._-](?!example$|sample$|template$)[^/]* | [^/]+\.env
        | \.(netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|dev\.vars) | \.(ssh|aws|gnupg|kube|docker)/.*
        | id_(rsa|dsa|ecdsa|ed25519)\w* | kubeconfig
        | [^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate|ovpn|secrets?)
        | ([^/]*[._-])? (secrets?|credentials?|service[_-]?account|passwords?|api[_-]?keys?)
          ([._-][^/]*)? \.(json|ya?ml|toml|ini|txt|csv|conf|cfg|properties|xml)
        | \.?(secrets?|credentials?|token) | \.?token\.(json|txt)
    ) $"""
_KEY_HEADING = r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY"
_KEY_BODY = r"(?<![\w/+])[A-Za-z0-9/+]{60,}(?:(?:\r?\n[ +-]?[ \t]*|(?:\\r)?\\n)[A-Za-z0-9/+]+=*)*"
_TOKEN = r"""(?x)
          \b(AKIA|ASIA)[0-9A-Z]{16}\b | \bAIza[\w-]{35,} | \bgh[pousr]_\w{36,} | \bgithub_pat_\w{22,}
        | \bglpat-[\w-]{20,} | \bsk-[\w-]{20,} | \b[sr]k_live_\w{16,} | \bxox[abprs]-[\w-]{10,} | \bnpm_\w{36,}
        | \bhf_[A-Za-z]{34,} | \beyJ[\w-]{10,200}\.eyJ[\w.-]{10,}
        | (?P<user> ://[^\s:/@]{1,64}: ) [^\s:/@$<{]{8,200} (?=@)
        | (?P<name> (?i: password|secret|token|(api|access|secret)_?key) ["']? \ ?[:=]\ ? ["']? )
          (?=[\w/+-]{0,40}\d) [\w/+=-]{16,200} (?=["'\s]|$)
    """
_MASK = "[secret hidden]"

# Arguments are judged more strictly than source code, where `key=value` is ordinary.
_SECRET_WORD = r"(?:authorization|cookie|key|token|secret|passw(?:or)?d|(?<![a-z])(?:pass|pat|pwd))"
# A path, a variable, a boolean or the next flag is not the secret itself.
_HARMLESS_VALUE = r"""["']?(?:[/~.&-]|(?:bearer +)?\$|(?:true|false)\b)"""
_SECRET_ARGUMENTS = (
    rf"(?i){_SECRET_WORD}(?:=|: |\": ?)(?!{_HARMLESS_VALUE})\S",
    r"://[^/\s:@]*:[^/\s$@][^/\s@]*@",
    r"\b(?:sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AKIA|AIza|eyJ)[\w-]{12}",
)
_SECRET_FLAG = r"(?i)--(?!no-)(?:[\w-]*(?:key|token|secret|password)|pass|pat)"
_MIN_SECRET_LENGTH = 8


def is_secret_name(file: str) -> bool:
    return re.search(_NAME, file) is not None


def holds_secret(text: str) -> bool:
    return bool(re.search(_KEY_HEADING, text) or re.search(_TOKEN, text))


def masked(text: str) -> str:
    """The text with its secrets hidden, and its line numbers unchanged."""
    # A patch may show the end of a private key without its heading.
    if "PRIVATE KEY" in text:
        text = re.sub(_KEY_BODY, lambda found: _MASK + "\n" * found[0].count("\n"), text)
    return re.sub(_TOKEN, lambda found: f"{found['user'] or found['name'] or ''}{_MASK}", text)


def arguments_hold_secret(words: Sequence[str]) -> bool:
    """Whether a URL, a header or the words of a command line seem to hold a secret."""
    flags = [f"{flag}={value}" for flag, value in itertools.pairwise(words) if re.fullmatch(_SECRET_FLAG, flag)]
    exported = [
        value
        for name, value in os.environ.items()
        if re.search(rf"(?i){_SECRET_WORD}$", name) and len(value) >= _MIN_SECRET_LENGTH and value[0] != "/"
    ]
    text = "\n".join([*words, *flags])
    return any(value in text for value in exported) or any(re.search(pattern, text) for pattern in _SECRET_ARGUMENTS)

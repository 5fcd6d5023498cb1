"""Files and text that look as if they held a credential."""

import re

_NAME = re.compile(
    r"""(?xi) (^|/) (
          \.env(rc)? | \.env[._-](?!example$|sample$|template$)[^/]* | [^/]+\.env
        | \.(netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|dev\.vars) | \.(ssh|aws|gnupg|kube|docker)/.*
        | id_(rsa|dsa|ecdsa|ed25519)\w* | kubeconfig
        | [^/]*\.(pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate|ovpn|secrets?)
        | ([^/]*[._-])? (secrets?|credentials?|service[_-]?account|passwords?|api[_-]?keys?)
          ([._-][^/]*)? \.(json|ya?ml|toml|ini|txt|csv|conf|cfg|properties|xml)
        | \.?(secrets?|credentials?|token) | \.?token\.(json|txt)
    ) $"""
)
_KEY_HEADING = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY")
_KEY_BODY = re.compile(r"(?<![\w/+])[A-Za-z0-9/+]{60,}(?:(?:\r?\n[ +-]?[ \t]*|(?:\\r)?\\n)[A-Za-z0-9/+]+=*)*")
_TOKEN = re.compile(
    r"""(?x)
          \b(AKIA|ASIA)[0-9A-Z]{16}\b | \bAIza[\w-]{35,} | \bgh[pousr]_\w{36,} | \bgithub_pat_\w{22,}
        | \bglpat-[\w-]{20,} | \bsk-[\w-]{20,} | \b[sr]k_live_\w{16,} | \bxox[abprs]-[\w-]{10,} | \bnpm_\w{36,}
        | \bhf_[A-Za-z]{34,} | \beyJ[\w-]{10,200}\.eyJ[\w.-]{10,}
        | (?P<user> ://[^\s:/@]{1,64}: ) [^\s:/@$<{]{8,200} (?=@)
        | (?P<name> (?i: password|secret|token|(api|access|secret)_?key) ["']? \ ?[:=]\ ? ["']? )
          (?=[\w/+-]{0,40}\d) [\w/+=-]{16,200} (?=["'\s]|$)
    """
)
_MASK = "[secret hidden]"


def is_secret_name(file: str) -> bool:
    return _NAME.search(file) is not None


def holds_secret(text: str) -> bool:
    return bool(_KEY_HEADING.search(text) or _TOKEN.search(text))


def masked(text: str) -> str:
    """With every line still in its place."""
    # A patch may show the end of a private key without its heading.
    if "PRIVATE KEY" in text:
        text = _KEY_BODY.sub(lambda found: _MASK + "\n" * found[0].count("\n"), text)
    return _TOKEN.sub(lambda found: f"{found['user'] or found['name'] or ''}{_MASK}", text)

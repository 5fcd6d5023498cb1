"""Files that look as if they held a credential."""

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
_CONTENT = re.compile(
    r"""(?x)
          -----BEGIN\ [A-Z\ ]{0,30}PRIVATE\ KEY
        | \b(AKIA|ASIA)[0-9A-Z]{16}\b | \bAIza[\w-]{35} | \bgh[pousr]_\w{36} | \bgithub_pat_\w{22} | \bglpat-[\w-]{20}
        | \bsk-[\w-]{20} | \b[sr]k_live_\w{16} | \bxox[abprs]-[\w-]{10} | \bnpm_\w{36} | \bhf_[A-Za-z]{34}
        | \beyJ[\w-]{10,200}\.eyJ[\w-]{10}
        | ://[^\s:/@]{1,64}:[^\s:/@$<{]{8,200}@
        | (?i: (password|secret|token|api_?key|access_?key) ["']? \ ?[:=]\ ? ["']? )
          (?=[\w/+-]{0,40}\d) [\w/+=-]{16,200} (["']|\s)
    """
)


def is_secret_name(file: str) -> bool:
    return _NAME.search(file) is not None


def holds_secret(text: str) -> bool:
    return _CONTENT.search(text) is not None

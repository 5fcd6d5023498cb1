"""Where credentials, services and package caches are found."""

CREDENTIALS = (
    ".ssh", ".aws", ".azure", ".gnupg", ".kube", ".docker", ".oci", ".netrc", ".git-credentials", ".npmrc", ".pypirc",
    ".pgpass", ".my.cnf", ".vault-token", ".password-store", ".gem/credentials", ".m2/settings.xml", ".yarnrc.yml",
    ".gradle/gradle.properties", ".terraform.d/credentials.tfrc.json", ".pulumi/credentials.json", ".s3cfg", ".boto",
    ".bash_history", ".zsh_history", ".mozilla", ".antigravity", ".claude.json.backup", ".cache/huggingface/token",
    ".local/share/keyrings", ".local/share/uv/credentials", "Library/Keychains", "Library/Cookies",
)  # fmt: skip
CONFIG_CREDENTIALS = (
    "gh", "hub", "glab-cli", "gcloud", "git/credentials", "op", "rclone", "sops", "doctl", "containers/auth.json",
    "pypoetry/auth.toml", "composer/auth.json", "github-copilot", "anthropic", "google-chrome", "chromium",
)  # fmt: skip
# A container's or WSL's way to its host is bound elsewhere, so /proc/net/unix does not list it.
SERVICES = ("/run/docker.sock", "/run/podman", "/run/dbus", "/run/WSL", "/run/secrets", "/mnt/wslg/runtime-dir")
USER_LOOKUPS = ("/run/systemd/userdb/", "/var/lib/sss/pipes/nss")

SECRET_NAME = (
    r"(?i)(TOKEN|SECRETS?|PASS(WORD|WD|PHRASE)|CREDENTIALS?|APIKEY|(^|_)(KEY|AUTH|PASS|PAT|COOKIE|JWT|DSN))(_|\d*$)"
    r"|_(PWD|HEADERS|WEBHOOK(_URL)?)$|^(BW|OP)_SESSION|^KUBECONFIG$"
)
SECRET_VALUE = r"(?i)://([^\s/@:]*:[^\s/@]+|[^\s/@:]{20,})@|\b(password|pwd)=[^\s;]|authorization: "
WAYS_OUT = (
    r"SSH_(AUTH_SOCK|AGENT_PID)|(SSH|GIT|SUDO)_ASKPASS|GPG_AGENT_INFO|DBUS_\w+_ADDRESS|TMUX(_PANE)?|STY|WSL_INTEROP"
    r"|(WAYLAND_)?DISPLAY|XAUTHORITY|KRB5CCNAME|VSCODE_\w*IPC\w*|KITTY_LISTEN_ON|WEZTERM_UNIX_SOCKET|NVIM"
)

# Set by the user, these would point at a folder that the check cannot write.
BUILD_CACHES = (
    "UV_CACHE_DIR", "PIP_CACHE_DIR", "POETRY_CACHE_DIR", "YARN_CACHE_FOLDER", "GOCACHE", "GOTMPDIR",
    "CCACHE_DIR", "SCCACHE_DIR", "PYTHONPYCACHEPREFIX", "MYPY_CACHE_DIR", "RUFF_CACHE_DIR", "PRE_COMMIT_HOME",
)  # fmt: skip
# The next two tables give the user's own folder, from the home folder or from the cache folder (@).
# With these, a check uses the repository's folder, in which links lead to what the user has that many levels down.
INSTALLED = {
    "PLAYWRIGHT_BROWSERS_PATH": ("@/ms-playwright", 1), "CYPRESS_CACHE_FOLDER": ("@/Cypress", 1),
    "POETRY_VIRTUALENVS_PATH": ("@/pypoetry/virtualenvs", 1), "COREPACK_HOME": (".cache/node/corepack", 3),
    "HF_HUB_CACHE": (".cache/huggingface/hub", 1),
}  # fmt: skip
# With these, it uses the user's folder until a command with network has made a named entry in the repository's.
DOWNLOADS = {
    "CARGO_HOME": (".cargo", "registry git"), "GOMODCACHE": ("go/pkg/mod", "cache/download"),
    "DENO_DIR": ("@/deno", "npm"), "BUN_INSTALL_CACHE_DIR": (".bun/install/cache", ""),
    "YARN_GLOBAL_FOLDER": (".yarn/berry", "cache"), "NUGET_PACKAGES": (".nuget/packages", ""),
}  # fmt: skip

CLAUDE_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
CODEX_MANAGED = ("/etc/codex/requirements.toml", "/etc/codex/config.toml", "/etc/codex/managed_config.toml")

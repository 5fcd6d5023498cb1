"""Real test runners for a throwaway user. scripts/test installs them beside the virtual environment."""

import sys
from pathlib import Path

VENV = Path(sys.prefix)
NODE_MODULES = VENV.parent / "runners/node_modules"
GO = VENV.parent / "go/bin/go"
CARGO = VENV.parent / "rust/bin/cargo"
# Go builds its standard library once for each cache, which takes half a minute.
GO_CACHE = VENV.parent / "go/cache"

PROGRAMS = {
    "pytest": [VENV / "bin/pytest"],
    "uv": [VENV / "bin/uv"],
    "jest": [NODE_MODULES / ".bin/jest"],
    "vitest": [NODE_MODULES / ".bin/vitest"],
    "mocha": [NODE_MODULES / ".bin/mocha"],
    "go": [GO],
    "cargo": [CARGO, CARGO.with_name("rustc"), CARGO.with_name("rustdoc")],
}
OFFLINE = {
    "uv": {"UV_OFFLINE": "1"},
    "go": {"GOCACHE": str(GO_CACHE), "GOPROXY": "off", "GOTOOLCHAIN": "local", "CGO_ENABLED": "0"},
    "cargo": {"CARGO_NET_OFFLINE": "true"},
}


def install(home, *names):
    """Put runners on the user's PATH. `import ... from "vitest"` works anywhere under the user's root."""
    for name in names:
        for program in PROGRAMS[name]:
            home.uninstall(program.name)
            (home.bin / program.name).symlink_to(program)
        home.env |= OFFLINE.get(name, {})
    modules = home.root / "node_modules"
    if {"jest", "vitest", "mocha"} & set(names) and not modules.exists():
        modules.mkdir()  # A folder of its own, since Vite keeps a cache in the nearest one.
        for package in NODE_MODULES.iterdir():
            (modules / package.name).symlink_to(package)

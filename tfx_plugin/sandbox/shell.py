"""A `bash -c` that runs in the sandbox, for a CLI that does not confine its own shell."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from tfx_plugin import sandbox
from tfx_plugin.sandbox import restore
from tfx_plugin.state.errors import TfxError

_CANNOT_RUN = 126


def main() -> None:
    """Takes the path of a JSON file with the job's limits, then bash's arguments."""
    limits = json.loads(Path(sys.argv[1]).read_bytes())
    caches, added, readable, fixed = (list(map(Path, limits[key])) for key in ("caches", "added", "readable", "fixed"))
    # The CLI's own part of a command writes to a new folder in the CLI's temp folder. The rest of that stays closed.
    temp = Path(limits["temp"])
    writable = [*caches, *(path for path in temp.glob(limits["temp_for_command"]) if str(path) in sys.argv[-1])]
    readable += [temp, *filter(os.path.isfile, fixed)]
    tree, repository = Path(limits["tree"]), Path(limits["repository"])
    policy = sandbox.Policy(limits["access"], tree, repository, writable, readable, other_trees=added)
    unmountable = [str(path) for path in fixed if path.is_symlink() or not path.exists()]
    env = {name: value for name, value in {**os.environ, **limits["env"]}.items() if value is not None}
    for stop in (signal.SIGTERM, signal.SIGINT):
        # So that the sandbox's placeholders are removed.
        signal.signal(stop, lambda number, _: sys.exit(128 + number))
    try:
        with (
            restore.afterwards(unmountable),
            sandbox.confined([limits["bash"], *sys.argv[2:]], env, Path.cwd(), policy) as (argv, inner),
        ):
            code = subprocess.call(argv, env=inner)
    except TfxError as error:
        print(f"triflux cannot run commands here: {error.message}", file=sys.stderr)
        code = _CANNOT_RUN
    sys.exit(code if code >= 0 else 128 - code)

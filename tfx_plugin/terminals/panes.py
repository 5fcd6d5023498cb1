"""A run's panes: one for each worker, to be read and not typed into."""

import contextlib
import functools
from collections.abc import Mapping, Sequence

from tfx_plugin.state.errors import TfxError
from tfx_plugin.terminals.multiplexer import Multiplexer, Runner

LAYOUTS = {"2x2": "tiled", "1xN": "even-horizontal", "Nx1": "even-vertical"}
_PER_WINDOW = 10
_OPTIONS = {
    "mouse": "on",
    "pane-border-status": "top",
    "pane-border-format": " #{pane_title} ",
    "status-left-length": "20",
    "status-right": "q leaves; the run goes on ",
    "window-status-format": "#I",
    "window-status-current-format": "#I*",
}


class Panes:
    def __init__(self, run_id: str, runner: Runner) -> None:
        self._name = f"tfx-{run_id}"
        self._runner = runner

    @functools.cached_property
    def _tmux(self) -> Multiplexer:
        """Not sooner: a wrong TFX_MULTIPLEXER_POLICY must cost a run its panes and no more."""
        return Multiplexer(self._name, self._runner)

    def open(self, commands: Mapping[str, Sequence[str]], layout: str) -> None:
        """`commands` are by the titles of their panes."""
        tmux, pane = self._tmux, ""
        for number, (title, argv) in enumerate(commands.items()):
            if number == 0:
                pane = tmux.open_session(self._name, argv)
                for name, value in _OPTIONS.items():
                    tmux.set_option(name, value)
                tmux.bind("q", "detach-client")
            elif number % _PER_WINDOW == 0:
                pane = tmux.open_window(self._name, argv)
            else:
                pane = tmux.split(pane, argv, LAYOUTS[layout])
            tmux.ignore_input(pane)
            tmux.set_title(pane, title)

    def attach_argv(self) -> list[str] | None:
        """None if there are no panes."""
        try:
            self._tmux.socket_path()
        except TfxError:
            return None
        return self._tmux.attach_argv(self._name)

    def close(self) -> None:
        with contextlib.suppress(TfxError):
            self._tmux.close()

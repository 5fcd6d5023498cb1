"""A real terminal: a tmux pane on the throwaway user's own socket."""

from rig.home import until


class Terminal:
    def __init__(self, home, *argv, columns=140, lines=50):
        self.home = home
        self._tmux("-f", "/dev/null", "new-session", "-d", "-s", "test", "-x", columns, "-y", lines, *argv)

    def _tmux(self, *args, stdin=""):
        done = self.home.run("tmux", "-u", "-S", self.home.root / "run/terminal", *args, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def screen(self, *, colours=False):
        return self._tmux("capture-pane", "-p", "-J", *(["-e"] if colours else []), "-t", "test")

    def shows(self, text, seconds=60):
        try:
            until(lambda: text in self.screen(), seconds)
        except AssertionError:
            raise AssertionError(f"{text!r} never appeared on:\n{self.screen()}") from None
        return self.screen()

    def press(self, *keys):
        self._tmux("send-keys", "-t", "test", *keys)

    def type(self, line):
        self.press("-l", line)
        self.shows(line[-20:])
        self.press("Enter")

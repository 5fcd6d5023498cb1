"""Failures that triflux expects. Each says what to do next; the command line catches them once."""


class TfxError(Exception):
    exit_code = 1

    def __init__(self, message: str, *, fix: str) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix


class Misuse(TfxError):
    """The command, or a file that the user wrote, is wrong."""

    exit_code = 2


class StillRunning(TfxError):
    """What was asked for has to wait for a run's end."""

    exit_code = 75


class NoLane(TfxError):
    """No lane that is allowed to do the work is there to do it."""

    exit_code = 78

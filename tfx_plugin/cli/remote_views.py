"""How remote hosts and sessions are shown."""

import re
from collections.abc import Sequence

from tfx_plugin.cli.output import Output, style
from tfx_plugin.cli.views import rows
from tfx_plugin.live.remote import Probe, Report
from tfx_plugin.runs.records import public_fields
from tfx_plugin.state.errors import StillRunning
from tfx_plugin.state.text import printable
from tfx_plugin.terminals.remote_session import WORKING, Delivery, Look

_COLOURS = {"idle": "green", "waiting": "yellow", "ended": "red"}
_DELIVERIES = {
    "confirmed": "it arrived",
    "pending": "Claude Code will read it once it has started",
    "unknown": "it is not known whether it arrived; look before you send it again",
}
_PARTIAL = 3


def probe(found: Probe) -> Output:
    heading = f"{style(found.host, bold=True)}  {printable(found.system)}, {found.latency_ms} ms"
    problems = [("error", f"{name} was not found: install it there, or put it on the PATH") for name in found.missing]
    return Output(found, f"{heading}\n{rows([*found.programs.items(), *problems])}", 1 if found.missing else 0)


def started(report: Report) -> Output:
    look = report.look
    if look.state == "ended":
        return watched(report, waited=True)
    details = [("prompt", _DELIVERIES[report.delivery])] if report.delivery else []
    text = f"{_heading(look)}\n{rows([*details, _next_step(look)])}"
    return Output(_data(report), text, _PARTIAL if report.delivery == "unknown" else 0)


def listing(looks: Sequence[Look], problems: Sequence[str]) -> Output:
    width = max((len(look.session) for look in looks), default=0)
    lines = [_heading(look, width) for look in looks] or ["No sessions."]
    lines += [rows([("note", problem)]) for problem in problems]
    sessions = [{key: value for key, value in public_fields(look).items() if key != "screen"} for look in looks]
    return Output({"sessions": sessions, "notices": problems}, "\n".join(lines), _PARTIAL if problems else 0)


def sent(session: str, delivery: Delivery) -> Output:
    text = f"Sent to {session}: {_DELIVERIES[delivery]}. `tfx remote monitor {session} --wait` shows what follows."
    return Output(
        {"session": session, "delivery": delivery}, printable(text), 0 if delivery == "confirmed" else _PARTIAL
    )


def watched(report: Report, *, waited: bool) -> Output:
    look = report.look
    code = 1 if look.state == "ended" else StillRunning.exit_code if look.state in WORKING else 0
    details = [("screen", _compact(look.screen)), *([("answer", report.answer)] if report.answer else [])]
    return Output(_data(report), f"{_heading(look)}\n{rows([*details, _next_step(look)])}", code if waited else 0)


def news(report: Report) -> str:
    is_answered = report.look.state == "idle" and report.answer
    return _heading(report.look) + (f"\n{rows([('answer', report.answer or '')])}" if is_answered else "")


def stopped(look: Look) -> Output:
    resume = f" On that host, `claude --resume {look.conversation}` takes it up again." if look.conversation else ""
    return Output(
        {"stopped": look.session, "conversation": look.conversation}, printable(f"Stopped {look.session}.{resume}")
    )


def way_back(session: str) -> str:
    return printable(f"To go back: tfx remote attach {session}")


def _data(report: Report) -> dict[str, object]:
    look = {**public_fields(report.look), "screen": _compact(report.look.screen)}
    return {**look, "answer": report.answer, "delivery": report.delivery}


def _heading(look: Look, width: int = 0) -> str:
    state = style(look.state + (f" ({look.waiting_for})" if look.waiting_for else ""), _COLOURS.get(look.state))
    return f"{style(look.session.ljust(width), bold=True)}  {state}  {printable(look.directory or '')}".rstrip()


def _next_step(look: Look) -> tuple[str, str]:
    verb = {"idle": "send", "busy": "monitor --wait", "ended": "stop"}.get(look.state, "attach")
    return "next", f"tfx remote {verb} {look.session}" + (" TEXT" if verb == "send" else "")


def _compact(screen: str) -> str:
    """The pane is 200 columns by 50 lines, most of them empty."""
    lines = (re.sub(r"(─{40})─+|( {40}) +", r"\1\2", line.rstrip()) for line in screen.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip("\n")

"""Why a Claude job failed, from the codes in Claude Code's events."""

from collections.abc import Mapping
from typing import Any

from tfx_plugin.lanes import ANOTHER_LANE, AWAIT_LIMIT, TRY_AGAIN_SOON, Failure, text_in
from tfx_plugin.state.literals import Outcome

_UNKNOWN = "see `tfx logs`, and try again"
_API_ERRORS: dict[str, tuple[Outcome, str]] = {
    "authentication_failed": ("auth", "run `claude auth login`, or correct the key that Claude Code uses"),
    "billing_error": ("billing", f"add credit to the account that Claude Code uses, {ANOTHER_LANE}"),
    "rate_limit": ("overloaded", TRY_AGAIN_SOON),
    "overloaded": ("overloaded", TRY_AGAIN_SOON),
    "server_error": ("overloaded", f"check the network and try again in a moment, {ANOTHER_LANE}"),
    "model_not_found": ("crashed", "name a model that your Claude account can use"),
}


def from_api(error: str, text: str) -> Failure:
    outcome, fix = _API_ERRORS.get(error, ("crashed", _UNKNOWN))
    return Failure(outcome, text_in(text, 500), fix)


def from_result(result: Mapping[str, Any]) -> Failure:
    message = text_in("; ".join(result.get("errors", ())) or result.get("result") or result["subtype"], 500)
    match result.get("startup_failure_reason"):
        case "sandbox_required_unavailable":
            # The rest is advice to loosen the sandbox with a setting that workers ignore.
            return no_sandbox(message.partition(" · ")[0])
        case "resume_target_not_found":
            return Failure("crashed", message, "Claude Code no longer has that conversation: start a new run")
    return Failure("crashed", message, _UNKNOWN)


def usage_limit(resets_at: float | None) -> Failure:
    return Failure("quota", "the Claude subscription is at its usage limit", AWAIT_LIMIT, resets_at)


def no_sandbox(reason: str) -> Failure:
    return Failure(
        "crashed",
        f"Claude Code's sandbox cannot start ({reason[:500]})",
        "on Linux, install bubblewrap and socat and allow unprivileged user namespaces; "
        "or pass --access full to work without a sandbox",
    )

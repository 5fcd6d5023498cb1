"""Which role, access and flow a request asks for."""

from dataclasses import replace

from tfx_plugin.flows.intake.asked import Asked
from tfx_plugin.flows.intake.conflicts import without_idle_flags
from tfx_plugin.routing.intent import depth_word, find_intent, shape_word
from tfx_plugin.routing.roles import Role, role_table
from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access

_ASKED = "you asked for it"


def choose_role(asked: Asked) -> tuple[Role, str]:
    default, analyst = role_table().role(role_table().default_role), role_table().role("analyst")
    if asked.assign:
        return default, "each --assign has a role of its own"
    if asked.role and asked.role.lower() not in role_table().lane_roles:
        return role_table().role(asked.role.lower()), "named by the command" if asked.flow else "named by --role"
    intent = find_intent(asked.task)
    if asked.mode == "consensus" and not (intent and intent.role.access == "read" and not asked.is_staged):
        return analyst, "the voices only advise"
    if intent:
        return intent.role, f"the request says '{intent.verb}'"
    if shape := shape_word(asked.task):
        return analyst, f"the request asks for a {shape}"
    return default, "the default, as no verb in the request asks for another"


def choose_access(role: Role, role_reason: str, wanted: Access | None) -> Access:
    if role.access == "read" and wanted not in (None, "read"):
        raise Misuse(
            f"--access {wanted} does not go with the read-only role {role.name} ({role_reason})",
            fix=f"drop --access, or pass --role {role_table().default_role}",
        )
    return wanted or role.access


def choose_flow(asked: Asked, role: Role, access: Access) -> tuple[Asked, str]:
    """The request with its `flow` set, and `council` if that flow asks several lanes."""
    asked = without_idle_flags(asked)
    if asked.flow:
        return asked, _ASKED
    if asked.race:
        if access == "read":
            fix = f"to have files changed, pass --role {role_table().default_role}"
            raise Misuse(f"race is for work that changes files, and {role.name} may only read here", fix=fix)
        return replace(asked, flow="race"), _ASKED
    asked, reason = (asked, _ASKED) if asked.mode else _implied_mode(asked, access)
    if asked.mode == "live":
        return replace(asked, flow="live"), reason
    if asked.mode == "consensus":
        if access != "read":
            raise Misuse(f"consensus only reads, and {role.name} writes", fix="drop --role, or name one that reads")
        return _staged(replace(asked, flow=asked.shape or "consensus", council=True)), reason
    if asked.mode == "deep" and access == "read":
        flow = "plan" if role.name == "planner" else "research" if role.web else "consensus"
        return replace(asked, flow=flow, council=True), reason
    if asked.mode == "deep":
        return replace(asked, flow="deep"), reason
    if asked.is_team:
        return replace(asked, flow="team"), "several workers were asked for"
    return replace(asked, flow="quick"), "one worker, then the check"


def _implied_mode(asked: Asked, access: Access) -> tuple[Asked, str]:
    """A word in the task yields to any flag that a council could not honour."""
    names_lane = asked.names_lane or (asked.role or "").lower() in role_table().lane_roles
    if asked.assign or (access == "read" and (names_lane or asked.is_team or asked.check)):
        return asked, ""
    if access == "read" and (shape := shape_word(asked.task)):
        return replace(asked, mode="consensus", shape=asked.shape or shape), f"the request asks for a {shape}"
    if word := depth_word(asked.task):
        return replace(asked, mode="deep"), f"the request says '{word}'"
    return asked, ""


def _staged(asked: Asked) -> Asked:
    if not asked.is_staged:
        return asked
    from tfx_plugin.flows.advice import staging

    return staging.for_debate(asked) if asked.shape == "debate" else staging.for_panel(asked)

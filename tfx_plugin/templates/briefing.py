"""The frame around every prompt. It is on the path of each dispatch, which cannot afford to load Jinja."""

_READER = "You have read-only access: change nothing, and put all that you found in your final message."
_WRITER = "Do not commit, and do not weaken a test to make it pass. End with a short account of what you changed."


def briefing(role: str, brief: str, *, writes: bool, task: str, **material: str | None) -> str:
    """The task comes last and untouched. Each piece of material that is there gets a tag of its name."""
    opening = (
        f"You are a triflux worker in the role of {role}. {brief}\n"
        f"Nobody can answer questions while you work. {_WRITER if writes else _READER}"
    )
    sections = [f"<{tag}>\n{text}\n</{tag}>" for tag, text in (*material.items(), ("task", task)) if text]
    return "\n\n".join([opening, *sections])

"""The step that a council cannot start without."""

from collections.abc import Callable
from typing import TypeVar

from tfx_plugin.flows.voices.council import Council

T = TypeVar("T")


def opening(council: Council, kind: type[T], speak: Callable[[str], T]) -> T:
    """From the lead, or the next lane if it fails. Journalled, so that a lead who is back on resume undoes nothing."""

    def first_answer() -> T:
        answers: dict[str, T] = {}
        while council.present and not answers:
            answers = council.each(speak, [council.lead])
        # With nobody left, the round fails the run and names them all.
        return next(iter((answers or council.first_round(speak)).values()))

    return council.crew.run.step("opening", kind, first_answer)

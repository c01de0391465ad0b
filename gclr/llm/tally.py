"""When a model fails too often for its run to go on."""

from collections import Counter
from dataclasses import dataclass, field

from gclr.errors import GclrError

TRIAL_CALLS = 8
_ENOUGH_TO_JUDGE = 20  # failures


@dataclass
class Tally:
    """By kind of request, since a model may write well and yet fail at every choice. Cached answers count too."""

    pays_by_the_call: bool = False
    answered_before: int = 0
    is_optional: bool = False  # the run can go on without any of these answers
    answered: Counter[type] = field(default_factory=Counter)
    lost: Counter[type] = field(default_factory=Counter)

    def needs_a_trial(self, kind: type) -> bool:
        return self.pays_by_the_call and not self.answered_before + self.answered[kind]

    def check(self, kind: type, last_error: str | None) -> None:
        answered, lost = self.answered_before + self.answered[kind], self.lost[kind]
        if not self.is_optional and ((lost > 1 and not answered) or (lost >= _ENOUGH_TO_JUDGE and lost > answered)):
            raise GclrError(f"The model failed on {lost:,} of {lost + answered:,} questions: {last_error}")

"""The one way by which setup changes anything, so that `--check` can leave it out."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Changes:
    is_check: bool
    subjects: list[str] = field(default_factory=list)  # What was changed, or would be.

    def make(self, subject: str, action: Callable[[], object]) -> None:
        if not self.is_check:
            action()
        if subject not in self.subjects:
            self.subjects.append(subject)

"""The Review widget's list of cases."""

from typing import TYPE_CHECKING

from qtpy.QtCore import QSignalBlocker

from napari_brainseg.plugin.widgets.controls import CompactList

if TYPE_CHECKING:
    from napari_brainseg.cohort.batch.outcomes import Outcome
    from napari_brainseg.cohort.review import Review

_SIGNS = {"unseen": "○", "accepted": "✓", "corrected": "✎", "rejected": "✗"}


class CaseList(CompactList):
    """A line for each case, in the review's order."""

    def __init__(self) -> None:
        super().__init__("Each case, with its verdict and the confidence in its outline.")
        self._review: Review | None = None

    @property
    def _outcomes(self) -> list["Outcome"]:
        return self._review.outcomes if self._review else []

    def offer(self, review: "Review") -> None:
        """List a review's cases, with none selected."""
        self._review = review
        with QSignalBlocker(self):
            self.clear()
            self.addItems([_line(outcome) for outcome in review.outcomes])

    def update_lines(self) -> bool:
        """Show the latest verdicts, and return whether any line changed."""
        changed = False
        for index, outcome in enumerate(self._outcomes):
            if (item := self.item(index)) and item.text() != (line := _line(outcome)):
                item.setText(line)
                changed = True
        return changed

    @property
    def next_row(self) -> int | None:
        """The next case that waits for a verdict, from the top if need be, or else any next."""
        outcomes, here = self._outcomes, self.currentRow()
        later = range(here + 1, len(outcomes))
        waiting = (at for at in (*later, *range(here)) if is_waiting(outcomes[at]))
        return next(waiting, later[0] if later else None)

    def move_on(self) -> None:
        if (index := self.next_row) is not None:
            self.setCurrentRow(index)


def is_waiting(outcome: "Outcome") -> bool:
    return outcome.review == "unseen" and bool(outcome.summary)


def _line(outcome: "Outcome") -> str:
    said = ["unseen" if outcome.group == "ok" else outcome.group]
    if outcome.draft:
        return f"{_SIGNS['unseen']} {outcome.name}  ({outcome.review_in_words})"
    if outcome.review != "unseen":
        said = [outcome.review]
    if outcome.confidence is not None and outcome.review != "corrected":
        said.append(f"{outcome.confidence:.2f}")
    return f"{_SIGNS[outcome.review]} {outcome.name}  ({', '.join(said)})"

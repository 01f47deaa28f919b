"""Reading a batch's cases for a review, ahead of time."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from napari_brainseg.api.result import Result, result_layer
from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.plugin.editing.lesions import LabelMeasures, measures_of
from napari_brainseg.plugin.tasks import CancellableTask
from napari_brainseg.plugin.workspace.opening import VisitLayers

if TYPE_CHECKING:
    from napari_brainseg.cohort.batch.outcomes import Outcome
    from napari_brainseg.cohort.review import OpenedCase, Review

_SIGNS = {"unseen": "○", "accepted": "✓", "corrected": "✎", "rejected": "✗"}


class LoadedCase(NamedTuple):
    """A case with its layers and measures, which are made off the main thread."""

    case: "OpenedCase"
    layers: VisitLayers
    measures: LabelMeasures
    model: Path | None


def load(review: "Review", outcome: "Outcome") -> LoadedCase | None:
    """None for a case with no labels."""
    if (case := review.open(outcome)) is None:
        return None
    result, labels = case.result, result_layer(case.result)
    shown = Result(labels.data, labels.keywords["metadata"]["grid"], result.kind, result.names)
    layers = VisitLayers.of(case.scan, outcome.name, [labels])
    return LoadedCase(case, layers, measures_of(shown), _model_of(result, review.output))


def _model_of(result: Result, output: Path) -> Path | None:
    """The taught model that made some labels, if the batch's folder holds its file."""
    digest = result.history[-1]["options"].get("model") if result.history else None
    files = output.glob("*.model") if digest else ()
    return next((file for file in files if digest_of_file(file) == digest), None)


class CaseReader:
    """Reads one case at a time in the background, and can start before the case is wanted."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "brainseg-review")
        self._ahead: tuple[tuple[Review, int], CancellableTask] | None = None

    def read_ahead(self, review: "Review", index: int) -> CancellableTask:
        """A reading that was begun already serves, unless the labels have changed since."""
        if self._ahead:
            wanted, task = self._ahead
            read = result_or_error(task.future) if task.future.done() else None
            fresh = not task.future.done() or (
                isinstance(read, LoadedCase) and read.case.is_current
            )
            if wanted == (review, index) and fresh:
                return task
            task.cancel()
        task = CancellableTask(partial(load, review, review.outcomes[index]), self._executor)
        self._ahead = (review, index), task
        return task

    def take(self, review: "Review", index: int) -> Future[LoadedCase | None]:
        """A case's reading, which no later call cancels or hands out again."""
        task, self._ahead = self.read_ahead(review, index), None
        return task.future


def result_or_error(reading: Future[Any]) -> Any:
    return reading.exception() or reading.result()


def is_waiting(outcome: "Outcome") -> bool:
    return outcome.review == "unseen" and bool(outcome.summary)


def next_case(outcomes: Sequence["Outcome"], here: int) -> int | None:
    """The next case that waits for a verdict, from the top if need be, or else any next."""
    later = range(here + 1, len(outcomes))
    waiting = (at for at in (*later, *range(here)) if is_waiting(outcomes[at]))
    return next(waiting, later[0] if later else None)


def status_of(outcome: "Outcome") -> str:
    """A case's verdict and confidence, as the list shows them."""
    if outcome.draft:
        return "… in progress"
    said = ["unseen" if outcome.group == "ok" else outcome.group]
    if outcome.review != "unseen":
        said = [outcome.review]
    if outcome.confidence is not None and outcome.review != "corrected":
        said.append(f"{outcome.confidence:.2f}")
    return f"{_SIGNS[outcome.review]} {', '.join(said)}"

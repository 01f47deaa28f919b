"""Running work off the main thread, and showing how it is getting on."""

import re
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal
from qtpy.QtWidgets import QProgressBar, QPushButton, QWidget

from napari_brainseg.plugin.tasks import CancellableTask, explain
from napari_brainseg.plugin.widgets.controls import KEYBOARD_ONLY, RED, Text, row, stack
from napari_brainseg.plugin.widgets.links import when_destroyed

_POLL_MS, _SLOW_POLL_MS = 10, 30
_STEP_MS = 1
# Each redraw repaints the whole window, which without a graphics card slows the work down.
_REPORT_SECONDS = 0.8
# How long the work will take is not known, so the bar covers half of what is left in this time.
_HALF_WAY_SECONDS = 3


def _cancel_all(tasks: list[CancellableTask]) -> None:
    while tasks:
        tasks.pop().cancel()


def _with_drawing(steps: Iterator[None]) -> Iterator[None]:
    """Leave three turns after each step: for `postpone_drawing`, the drawing, and the user.

    Otherwise all the layers that the steps add would be drawn for the first time at once.
    """
    for _ in steps:
        yield from repeat(None, 3)


class Background(QObject):
    """Runs one piece of work at a time. A new one cancels the last.

    The work is polled and sends no signal, so no error can strand it and it may outlive this.
    Work that is not `stoppable`, such as saving, is always finished.
    """

    progressed = Signal(str, float)
    failed = Signal(str)
    busy_changed = Signal(bool)

    def __init__(self, parent: QObject, *, stoppable: bool = True) -> None:
        super().__init__(parent)
        self._stoppable = stoppable
        self._executor = ThreadPoolExecutor(1, "brainseg")
        self._tasks: list[CancellableTask] = []
        self._steps: Iterator[None] | None = None
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._advance)
        when_destroyed(self, partial(_cancel_all, self._tasks))
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        return self._steps is not None

    def start(self, work: Callable[[], Any], done: Callable[[Any], Any]) -> None:
        """Call `work` on another thread, then `done` with its value on this one.

        If `done` is a generator, the window gets a turn at each ``yield``.
        """
        self.cancel()
        task = CancellableTask(work, self._executor)
        if self._stoppable:
            self._tasks.append(task)
        self._steps = self._follow(task, done)
        self._timer.start(_POLL_MS)
        self.busy_changed.emit(True)

    def spread(self, steps: Iterator[None]) -> None:
        """Run a generator on this thread, one step at each of the window's coming turns."""
        self.cancel()
        self._steps = _with_drawing(steps)
        self._timer.start(_STEP_MS)
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Drop the work's result now. The work itself stops when it next can."""
        _cancel_all(self._tasks)
        if self.busy:
            self._steps = None
            self._timer.stop()
            self.busy_changed.emit(False)

    def _follow(self, task: CancellableTask, done: Callable[[Any], Any]) -> Iterator[None]:
        started = reported = time.monotonic()
        while not task.future.done():
            if time.monotonic() - reported > _REPORT_SECONDS:
                reported = time.monotonic()
                self.progressed.emit(task.stage, reported - started)
                self._timer.setInterval(_SLOW_POLL_MS)
            yield
        self._timer.setInterval(_STEP_MS)
        if isinstance(rest := done(task.future.result()), Generator):
            yield from _with_drawing(rest)

    def _advance(self) -> None:
        steps = self._steps
        # A step that opens a dialog lets the timer fire again within it.
        if not isinstance(steps, Generator) or steps.gi_running:  # type: ignore[attr-defined]
            return
        try:
            next(steps)
        except Exception as error:
            if steps is self._steps:
                self.cancel()
            if not isinstance(error, StopIteration):
                self.failed.emit(explain(error))
        if steps is self._steps:
            self._timer.start()  # Whatever fell due during the step goes before the next.


class Runner(QWidget):
    """The Run button, with progress and Cancel while it works, and any error afterwards."""

    failed = Signal()

    def __init__(self, text: str, *, counts: bool = False) -> None:
        """If its work `counts` the cases that are done, the bar shows only that."""
        super().__init__()
        self._counts = self._counting = counts
        self.button = QPushButton(text)
        self.button.setStyleSheet("font-weight: bold; padding: 6px")
        self.cancel_button = QPushButton("Cancel")
        for each in (self.button, self.cancel_button):
            each.setFocusPolicy(KEYBOARD_ONLY)
        self.progress = QProgressBar()
        self.progress.setTextVisible(False)
        self.progress.setFixedHeight(6)
        self.stage = Text()
        self.error = Text(accent=RED)
        self.buttons = row(self.button, self.cancel_button)
        self.buttons.setStretch(0, 1)
        stack(self, self.buttons, self.progress, self.stage, self.error)

        self._background = Background(self)
        self._background.progressed.connect(self._show_progress)
        self._background.failed.connect(self.error.say)
        self._background.failed.connect(self.failed)
        self._background.busy_changed.connect(self._show_busy)
        self.cancel_button.clicked.connect(self._cancel_by_hand)
        self._show_busy(False)

    @property
    def busy(self) -> bool:
        return self._background.busy

    def start(self, work: Callable[[], Any], done: Callable[[Any], Any]) -> None:
        """As `Background.start`. An error in either function is shown here."""
        self.error.say("")
        self._background.start(work, done)

    def cancel(self) -> None:
        self._background.cancel()

    def _cancel_by_hand(self) -> None:
        self.cancel()
        self.stage.say("Cancelled.")

    def _show_progress(self, stage: str, seconds: float) -> None:
        if counted := re.fullmatch(r"(\d+) of (\d+) done", stage):
            self._counting, share = True, int(counted[1]) / int(counted[2])
            self.progress.setValue(round(100 * share))
        elif not self._counting:
            self.progress.setValue(round(100 * (1 - 0.5 ** (seconds / _HALF_WAY_SECONDS))))
        self.stage.say(f"{stage or 'Working'}…")

    def _show_busy(self, busy: bool) -> None:
        self._counting = self._counts
        self.button.setEnabled(not busy)
        self.cancel_button.setVisible(busy)
        if busy:  # A bar that is in view repaints the window at once.
            self.progress.setValue(0)
        self.progress.setVisible(busy)
        self.stage.say("Working…" if busy else "")

"""Choosing the visits to follow, with their dates and outlines."""

from functools import partial
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QLabel, QSizePolicy, QWidget

from napari_brainseg.plugin.default_layers import has_voxels
from napari_brainseg.plugin.widgets.choosers import LayerChooser
from napari_brainseg.plugin.widgets.controls import TextField, button, checkbox, row, stack
from napari_brainseg.plugin.workspace import places
from napari_brainseg.plugin.workspace.following import own_outline
from napari_brainseg.plugin.workspace.grouping import is_mask
from napari_brainseg.plugin.workspace.model import Workspace
from napari_brainseg.plugin.workspace.visit import Visit

# Folders such as "may" and "june" are listed as patients. So few may well be one's visits.
_MOST_STRANGERS = 12
_DATE_WIDTH, _OUTLINE_WIDTH, _ARROW_WIDTH = 88, 118, 22


class VisitRow(QWidget):
    """One visit: whether it is followed, its date, and any outline of the user's."""

    def __init__(self, visit: Visit, *, ticked: bool) -> None:
        super().__init__()
        self.visit = visit
        self.ticked = checkbox("", "")
        self.ticked.setChecked(ticked)
        self.ticked.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.date = TextField(
            "scan's own", "The visit's date, as YYYY-MM-DD. Dates give the rates of growth."
        )
        self.date.setText(visit.date)
        self.date.textEdited.connect(partial(setattr, visit, "date"))
        self.outline = LayerChooser(
            lambda layer: has_voxels(layer) and is_mask(layer),
            "Your own outline stays as it is, and carries to the other visits.",
            guess=lambda _: own_outline(visit),
            nothing="automatic",
        )
        self.earlier = button("↑", "This visit is earlier. Dates overrule the order.", lambda: None)
        self.date.setFixedWidth(_DATE_WIDTH)
        self.outline.setFixedWidth(_OUTLINE_WIDTH)
        self.earlier.setFixedWidth(_ARROW_WIDTH)
        self.setLayout(layout := row(self.ticked, self.date, self.outline, self.earlier))
        layout.setStretch(0, 1)

    def refresh(self) -> None:
        self.ticked.setText((self.visit.name or self.visit.patient).replace("&", "&&"))
        self.ticked.setToolTip(self.visit.title)
        self.outline.refresh(self.visit.layers, self.visit.label)


class VisitChooser(QWidget):
    """The visits of the patient in hand or, if that has just one, the other open volumes too.

    `changed` says that the user changed a row, and `replaced` that other visits are now ticked.
    """

    changed = Signal()
    replaced = Signal()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.rows: list[VisitRow] = []
        headings = [QLabel(text) for text in ("Visit, earliest first", "Date", "Outline", "")]
        for heading, width in zip(
            headings[1:], (_DATE_WIDTH, _OUTLINE_WIDTH, _ARROW_WIDTH), strict=True
        ):
            heading.setFixedWidth(width)
            heading.setAlignment(Qt.AlignmentFlag.AlignLeft)
        self._column = stack(self, row(*headings))
        self._column.setSpacing(2)

    @property
    def ticked(self) -> list[VisitRow]:
        return [each for each in self.rows if each.ticked.isChecked()]

    def _candidates(self) -> tuple[list[Visit], list[Visit]]:
        """The visits to offer, and those to tick at first."""
        visit = self._workspace.in_hand
        volumes = [
            each
            for each in self._workspace.visits
            if not (each.cohort or each.in_template) and (places.is_volume(each) or not each.loaded)
        ]
        own = [each for each in volumes if visit and each.patient == visit.patient]
        offered = volumes if len(volumes) <= _MOST_STRANGERS else own
        lone = len({each.patient for each in offered}) == len(offered)
        return offered, offered if lone else own

    def refresh(self) -> None:
        before = {each.visit for each in self.ticked}
        offered, ticked = self._candidates()
        # The user's ticks hold until a visit outside them, of another patient, is taken in hand.
        visit = self._workspace.in_hand
        same_patient = visit is not None and visit.patient in {each.patient for each in before}
        old = {each.visit: each for each in self.rows}
        for gone in (each for key, each in old.items() if key not in offered):
            self._column.removeWidget(gone)
            gone.hide()
            gone.deleteLater()
        self.rows = [old.get(each) or self._row(each, ticked=each in ticked) for each in offered]
        for at, each in enumerate(self.rows):
            if self._column.indexOf(each) != at + 1:
                self._column.insertWidget(at + 1, each)
            if not same_patient or (each.visit not in ticked and len(old) != len(offered)):
                each.ticked.setChecked(each.visit in ticked)
            each.earlier.setEnabled(at > 0)
            each.refresh()
        if {each.visit for each in self.ticked} != before:
            self.replaced.emit()

    def _row(self, visit: Visit, *, ticked: bool) -> VisitRow:
        made = VisitRow(visit, ticked=ticked)
        made.ticked.clicked.connect(self.replaced)
        made.date.textEdited.connect(self.replaced)
        made.outline.picked.connect(self.changed)
        made.earlier.clicked.connect(partial(self._move_up, visit))
        return made

    def _move_up(self, visit: Visit, *_: Any) -> None:
        order: list[Visit] = [each.visit for each in self.rows]
        at = order.index(visit)
        order[at - 1 : at + 1] = visit, order[at - 1]
        self._workspace.arrange(order)
        self.replaced.emit()

    def row_of(self, visit: Visit | None) -> VisitRow | None:
        return next((each for each in self.rows if each.visit is visit), None)

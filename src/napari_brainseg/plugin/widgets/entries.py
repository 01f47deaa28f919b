"""What napari's menus open: the one panel, or one of its tabs.

napari gives each entry a dock of its own, and passes the viewer only to a widget's class. These
classes therefore hand over a widget of the panel in place of a new one.
"""

from typing import Any

from qtpy.QtWidgets import QWidget

from napari_brainseg.plugin.widgets.workspace_panel import WorkspacePanel


class WorkspaceEntry(QWidget):
    def __new__(cls, napari_viewer: Any) -> Any:
        return WorkspacePanel.of(napari_viewer)

    def __init__(self, napari_viewer: Any) -> None:
        """napari reads this signature."""


class _Tab(WorkspaceEntry):
    def __new__(cls, napari_viewer: Any) -> Any:
        return WorkspacePanel.docked_in(napari_viewer).lend(cls.__name__.removesuffix("Entry"))


class SegmentEntry(_Tab): ...


class EditEntry(_Tab): ...


class DescribeEntry(_Tab): ...


class FollowEntry(_Tab): ...


class CohortEntry(_Tab): ...


class ReviewEntry(_Tab): ...


class PreprocessEntry(_Tab): ...


class ClusterEntry(_Tab): ...


class ExplainEntry(_Tab): ...


class EvaluateEntry(_Tab): ...


class CompareEntry(_Tab): ...


class TeachEntry(_Tab): ...

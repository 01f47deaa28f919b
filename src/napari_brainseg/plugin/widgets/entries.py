"""What napari's menus open: the one panel, or one of its tabs.

napari gives each entry a dock of its own, and passes the viewer only to a widget's class. These
classes therefore hand over a widget of the panel in place of a new one.
"""

from typing import Any

from qtpy.QtWidgets import QWidget

from napari_brainseg.plugin.widgets.workspace_panel import WorkspacePanel


class Workspace(QWidget):
    def __new__(cls, napari_viewer: Any) -> Any:
        return WorkspacePanel.of(napari_viewer)

    def __init__(self, napari_viewer: Any) -> None:
        """napari reads this signature."""


class _Tab(Workspace):
    def __new__(cls, napari_viewer: Any) -> Any:
        return WorkspacePanel.docked_in(napari_viewer).lend(cls.__name__)


class Segment(_Tab): ...


class Edit(_Tab): ...


class Describe(_Tab): ...


class Follow(_Tab): ...


class Cohort(_Tab): ...


class Review(_Tab): ...


class Preprocess(_Tab): ...


class Cluster(_Tab): ...


class Explain(_Tab): ...


class Evaluate(_Tab): ...


class Compare(_Tab): ...


class Teach(_Tab): ...

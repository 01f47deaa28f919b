"""Everything that the editor does at a click or a key."""

from collections.abc import Callable
from functools import partial

from napari_brainseg.plugin.editing import reshaping
from napari_brainseg.plugin.editing.brushes import (
    ADD,
    BORDER,
    ERASE,
    LOOK,
    REMOVE,
    RULER,
    WINDOW,
    Tool,
)
from napari_brainseg.plugin.widgets.editor.commands import Commands
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.keys import Action
from napari_brainseg.plugin.widgets.editor.label_dialog import ask_about_label
from napari_brainseg.plugin.widgets.editor.state import EditorState
from napari_brainseg.plugin.widgets.editor.tools import Tools
from napari_brainseg.plugin.widgets.editor.view_3d import View3D


def actions_of(
    state: EditorState,
    display: Display,
    view_3d: View3D,
    tools: Tools,
    commands: Commands,
    save: Callable[[], None],
) -> dict[str, Action]:
    """By their text, which is also that of their buttons."""
    actions = [
        *_tools(tools),
        *_commands(state, tools, commands),
        Action("Undo", "Ctrl+Z", "Undo the last change.", tools.undo, repeats=True),
        Action("Redo", "Ctrl+Shift+Z", "Redo it.", tools.redo, repeats=True),
        Action("Save", "Ctrl+S", "Write the labels on the scan's own grid.", save),
        Action("Next", "J", "Jump to the next lesion.", display.go_to_next_lesion),
        Action("Hide", "H", "Hide the outline, or show it again.", display.toggle_outline),
        Action("Edge", "U", "Draw only the outline's edge.", display.toggle_contour),
        Action("Diameters", "T", "Draw them, and go to their slice.", display.toggle_diameters),
        Action("Contrast", "C", "Show the next contrast.", display.next_contrast),
        Action("Side by side", "S", "Show the other contrasts too.", display.toggle_contrasts),
        Action("Plane", "W", "Turn to the next plane.", display.next_plane),
        Action("3 planes", "O", "Show the other two planes too.", display.toggle_planes),
        Action("3D", "D", "Show the labels inside the brain. Drag to turn it.", view_3d.toggle),
        Action(
            "Pan",
            "Space",
            "",
            partial(setattr, tools, "panning", True),
            release=partial(setattr, tools, "panning", False),
        ),
    ]
    return {action.text: action for action in actions}


def _tools(tools: Tools) -> list[Action]:
    take = tools.take
    return [
        Action(
            "Look",
            "Q",
            "Click to move the crosshair, and drag to pan. The right button sets the window.",
            partial(take, LOOK),
        ),
        Action(
            "Window",
            "V",
            "Drag sideways for the window, and up or down for the level. Double-click to reset.",
            partial(take, WINDOW),
        ),
        Action(
            "Ruler",
            "M",
            "Drag to measure, or drag an end to move it. The right button removes a ruler.",
            partial(take, RULER),
        ),
        Action(
            "Add",
            "G",
            "Draw on what was missed, and the outline grows there in 3D. The right button removes.",
            partial(take, ADD),
        ),
        Action(
            "Remove",
            "X",
            "Draw on what does not belong, and it goes in 3D. The right button adds.",
            partial(take, REMOVE),
        ),
        Action(
            "Border",
            "B",
            "Drag from inside one part into another, and their border follows in 3D.",
            partial(take, BORDER),
        ),
        Action(
            "Brush",
            "Z",
            "Paint the chosen label just under the brush. The right button erases.",
            lambda: take(Tool("paint", tools.label)),
        ),
        Action(
            "Lasso",
            "Y",
            "Draw around an area to fill it with the chosen label. The right button clears it.",
            lambda: take(Tool("lasso", tools.label)),
        ),
        Action("Erase", "0", "Clear just what is under the brush.", partial(take, ERASE)),
        *(Action(f"Label {n}", str(n), "", partial(tools.take_brush, n)) for n in range(1, 10)),
        Action("Smaller", "[", "", lambda: tools.resize(tools.size_mm - 1), repeats=True),
        Action("Larger", "]", "", lambda: tools.resize(tools.size_mm + 1), repeats=True),
        Action("Ball", "Shift+B", "Brush and Erase reach through the slices.", tools.toggle_ball),
        Action(
            "Range",
            "K",
            "Brush, Lasso and Erase act only where the contrast now shown is within a range.",
            lambda: tools.limit(tools.band is None),
        ),
        Action(
            "Fill between",
            "I",
            "Paint on every few slices with Brush or Lasso, then fill those between.",
            tools.fill_between,
        ),
    ]


def _commands(state: EditorState, tools: Tools, commands: Commands) -> list[Action]:
    ask, reshape = partial(ask_about_label, state, tools, commands), commands.reshape
    return [
        Action("New…", "Ctrl+L", "Add a label.", partial(ask, new=True)),
        Action("Edit…", "F2", "Rename, recolour or remove the chosen label.", ask),
        Action(
            "Relabel",
            "Shift+F",
            "Give it another label. The key gives it the chosen one.",
            lambda: commands.relabel(tools.label),
        ),
        Action("Delete", "Delete", "Delete it.", partial(commands.relabel, 0)),
        Action("Grow", "=", "Grow it by this length, in 3D.", partial(reshape, reshaping.grow)),
        Action("Shrink", "-", "Shrink it by this length.", partial(reshape, reshaping.shrink)),
        Action(
            "Smooth",
            "Shift+S",
            "Even out bumps of about this length. Its volume stays the same.",
            partial(reshape, reshaping.smooth),
        ),
    ]

"""Everything that the editor does at a click or a key."""

from collections.abc import Callable
from functools import partial

from napari_brainseg.plugin.editing.brushes import ADD, BORDER, ERASE, LOOK, REMOVE
from napari_brainseg.plugin.widgets.editor.display import Display
from napari_brainseg.plugin.widgets.editor.keys import Action
from napari_brainseg.plugin.widgets.editor.tools import Tools


def actions_of(display: Display, tools: Tools, save: Callable[..., None]) -> dict[str, Action]:
    """By their text, which is also that of their buttons."""
    take = tools.take
    actions = [
        Action("Look", "Q", "Click to move the crosshair, and drag to pan.", partial(take, LOOK)),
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
        Action("Erase", "0", "Clear just what is under the brush.", partial(take, ERASE)),
        *(
            Action(
                f"Brush {number}",
                str(number),
                "Paint just what is under the brush. The right button erases.",
                partial(tools.take_brush, number),
            )
            for number in range(1, 10)
        ),
        Action("Smaller", "[", "", lambda: tools.resize(tools.size_mm - 1), repeats=True),
        Action("Larger", "]", "", lambda: tools.resize(tools.size_mm + 1), repeats=True),
        Action(
            "Within range",
            "K",
            "Plain brushes paint only where the contrast now shown is within a range.",
            lambda: tools.limit(tools.band is None),
        ),
        Action(
            "Fill between",
            "I",
            "Paint on every few slices with a plain brush, then fill those between.",
            tools.fill_between,
        ),
        Action("Undo", "Ctrl+Z", "Take back the last change.", tools.undo, repeats=True),
        Action("Redo", "Ctrl+Shift+Z", "Make it again.", tools.redo, repeats=True),
        Action("Save", "Ctrl+S", "Write the labels on the scan's own grid.", save),
        Action("as…", "", "Save to another file.", partial(save, elsewhere=True)),
        Action("Next", "J", "Jump to the next lesion.", display.go_to_next_lesion),
        Action(
            "Delete",
            "Delete",
            "Delete the lesion under the crosshair or, on a speck, all the specks.",
            tools.delete_lesion,
        ),
        Action("Hide", "H", "Hide the outline, or show it again.", display.toggle_outline),
        Action("Edge", "U", "Draw only the outline's edge.", display.toggle_contour),
        Action("Contrast", "C", "Show the next contrast.", display.next_contrast),
        Action("Side by side", "S", "Show the other contrasts too.", display.toggle_contrasts),
        Action("Plane", "W", "Turn to the next plane.", display.next_plane),
        Action("3 planes", "O", "Show the other two planes too.", display.toggle_planes),
        Action("3D", "D", "Show the outline in 3D. Drag to turn it.", display.toggle_3d),
        Action(
            "Pan",
            "Space",
            "",
            partial(setattr, tools, "panning", True),
            release=partial(setattr, tools, "panning", False),
        ),
    ]
    return {action.text: action for action in actions}

"""The brain mask that every pipeline starts from."""

from typing import TYPE_CHECKING

from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.head import Head

if TYPE_CHECKING:
    from napari_brainseg.core.anatomy.working_grid import WorkingGrid


def brain_of(head: Head, mask: Mask | None = None) -> Mask:
    """The (M, N[, P]) brain of a slice or volume: `mask` if given, or else found once per head.

    Raises
    ------
    InputError
        If no `mask` is given and the image is no head.
    """
    if mask is not None:
        return mask
    if head.lead.ndim == 2:
        from napari_brainseg.core.anatomy.slice_skull import slice_brain

        return slice_brain(head)
    from napari_brainseg.core.anatomy.volume import anatomy_of

    return anatomy_of(head).brain


def working_grid_of(head: Head, mask: Mask | None = None) -> "WorkingGrid":
    """The grid on which a slice or volume is searched, found once per head and mask."""
    from napari_brainseg.core.anatomy.volume import anatomy_of, mask_key
    from napari_brainseg.core.anatomy.working_grid import slice_grid, volume_grid

    def find() -> "WorkingGrid":
        if head.lead.ndim == 3:
            anatomy = anatomy_of(head, mask)
            return volume_grid(anatomy.brain, anatomy.to_template)
        from napari_brainseg.core.anatomy.slice_skull import with_masses_beside

        return slice_grid(head, with_masses_beside(head) if mask is None else mask)

    return head.remember(("working grid", mask_key(mask)), find)


def remarks_on_brain(head: Head, mask: Mask | None) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The notes and doubts from finding the brain. A given (M, N[, P]) `mask` has none."""
    if mask is not None or head.lead.ndim == 2:
        return (), ()
    from napari_brainseg.core.anatomy.volume import anatomy_of

    return anatomy_of(head).notes, anatomy_of(head).doubts

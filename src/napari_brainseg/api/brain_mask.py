"""Finding the brain."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from napari_brainseg.api.preparation import INSIST, result_of, with_input_notes
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.result import Result
from napari_brainseg.core.head import Segmentation
from napari_brainseg.core.threads import one_blas_thread


@one_blas_thread()
def brain_mask(
    scan: Any,
    *,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    insist: Annotated[bool, INSIST] = False,
) -> Result:
    """Find the brain in a head. A scan whose skull is already gone is left whole.

    Parameters
    ----------
    scan, spacing, channel_axis, insist
        As in `segment`.

    Returns
    -------
    Result
        1 in the brain and 0 elsewhere.

    Examples
    --------
    >>> brain = bs.brain_mask(bs.sample(spacing=3).scan)
    >>> brain.names
    {1: 'brain'}
    """
    from napari_brainseg.api.input_checks import checked
    from napari_brainseg.core.anatomy.brain import brain_of, remarks_on_brain

    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    prepared = checked(scan, insist=insist, contrasts=False)
    brain = brain_of(prepared.head).astype(np.uint8)
    notes, doubts = remarks_on_brain(prepared.head, None)
    found = Segmentation(brain, "mask", {1: "brain"}, notes=notes, doubts=doubts)
    return result_of(
        with_input_notes(found, prepared),
        scan,
        "brain_mask",
        {"insist": True} if insist else {},
        {},
    )

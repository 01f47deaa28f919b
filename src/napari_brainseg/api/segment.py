"""Segmenting a scan."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from napari_brainseg.api.preparation import (
    INSIST,
    mask_on,
    result_of,
    seed_of,
    strokes_on,
    with_input_notes,
)
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.result import Result
from napari_brainseg.core.arrays import Seed
from napari_brainseg.core.pipelines import PIPELINES
from napari_brainseg.core.threads import one_blas_thread


@one_blas_thread()
def segment(
    scan: Any,
    pipeline: str = "tumour",
    *,
    model: Any = None,
    mask: Any = None,
    strokes: Any = None,
    spacing: Sequence[float] | None = None,
    channel_axis: int | None = None,
    rng: Seed | None = 0,
    insist: Annotated[bool, INSIST] = False,
    **options: Any,
) -> Result:
    """Outline a tumour, the tissues or lesions, with all the preparation that this needs.

    Parameters
    ----------
    scan : Scan, path, array or napari layer
        A second run on the same `Scan` reuses its registration and bias field.
    pipeline : str
        ``tumour``, ``tissue``, ``lesions``, or a paper's: ``amsom-texture``,
        ``cluster-contour``, ``hkmfsrt`` or ``gradient-growing``.
    model : path or Model, optional
        What `teach` gave. It takes the place of the pipeline, and has no options.
    mask : path, array, layer or Result, optional
        Trusted as the brain. By default the brain is found.
    strokes : path, array or layer, optional
        1 marks lesion and 2 marks not lesion. They correct the answer as in `refine`.
    spacing : sequence of float, optional
        An array's voxel size in mm.
    channel_axis : int, optional
        An array's axis of contrasts.
    rng : int or Generator
        The same seed gives the same labels.
    insist : bool
        Go on even if the image or its header plainly contradicts the stated contrast, the voxel
        size, or its being an MRI. The refusal then becomes one of the result's doubts.
    **options
        The pipeline's own, such as ``method=`` for its clustering engine. A paper's pipeline takes
        ``as_published=True``, which runs that paper's steps and none of ours.

    Returns
    -------
    Result
        All zero if nothing was found.

    References
    ----------
    Kumar, Suwalka, Anandaram and Joshi (2025). An Automatic Simulation of MRI using Adaptive
    Unsupervised Mapping. doi:10.13005/bpj/3074

    Rao, Parikh, Parikh and Nemade (2016). Implementation of Clustering Techniques For Brain
    Tumor Detection. IRJET, 517–521.

    Simaiya, Lilhore, Prasad and Verma (2021). MRI Brain Tumour Detection & Image Segmentation
    by Hybrid Hierarchical K-means clustering with FCM based Machine Learning Model.

    Examples
    --------
    >>> result = bs.segment(bs.sample(spacing=2).scan)
    >>> result.names[2]
    'oedema'
    """
    from napari_brainseg.api.input_checks import checked
    from napari_brainseg.core.refine.strokes import check_strokes

    pipeline = PIPELINES.name_of(pipeline)
    if model is None:
        settings = PIPELINES.settings(pipeline, options)
    else:
        from napari_brainseg.api.model import as_model, check_alone

        check_alone(pipeline, options)
        model = as_model(model)
        pipeline, settings = model.kind, {"model": model.hash}
    settings["rng"] = seed_of(rng)
    scan = as_scan(scan, spacing=spacing, channel_axis=channel_axis)
    brain, painted = mask_on(scan.grid, mask), strokes_on(scan.grid, strokes)
    if painted is not None:
        check_strokes(painted)
    prepared = checked(scan, mask=brain, insist=insist)
    run = model.segmentation if model else partial(PIPELINES[pipeline], **settings)
    if painted is None:
        found = run(prepared.head, mask=brain)
    else:
        from napari_brainseg.api.refiners import with_strokes

        found = with_strokes(run, prepared.head, brain, painted, model, settings)
    inputs = {"mask": mask, "strokes": strokes}
    recorded = {"pipeline": pipeline, **settings} | ({"insist": True} if insist else {})
    result = result_of(with_input_notes(found, prepared), scan, "segment", recorded, inputs)
    return replace(result, paths=(*result.paths, model.path)) if model and model.path else result

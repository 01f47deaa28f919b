"""From a scan to what the core takes, and from the core's answer to a result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from napari_brainseg import __version__
from napari_brainseg.api.result import Result, Stages
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.arrays import Image, Labels, Mask, Seed, Spacing
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.head import CONTRASTS, Head, Segmentation
from napari_brainseg.core.ndimage.histogram import without_faint_noise
from napari_brainseg.core.options import Option
from napari_brainseg.core.threads import in_parallel
from napari_brainseg.files.names import SPELLING
from napari_brainseg.files.scans.labels import labels_on
from napari_brainseg.files.scans.sources import paths_of
from napari_brainseg.layers.copying import checksum

SEED = Option("The seed of every random choice.", least=0, name="rng", kind=int, default=0)
INSIST = Option("Go on even if the image contradicts its stated contrast, modality or voxel size.")


@dataclass(frozen=True, eq=False)
class FloatImages:
    """A scan's images as finite floats, with the axes that the core wants.

    `unusable` marks the voxels that were not finite and are now 0, if there were any.
    """

    images: dict[str, Image]
    unusable: Mask | None
    notes: tuple[str, ...]


def float_images(scan: Scan) -> FloatImages:
    def converted(stored: NDArray[Any]) -> tuple[Image, bool]:
        image = np.asarray(scan.grid.to_core(stored), dtype=np.float32)
        return image, stored.dtype.kind != "f" or bool(np.isfinite(image).all())

    floats, finite = zip(*in_parallel(converted, scan.images.values()), strict=True)
    images = dict(zip(scan.images, floats, strict=True))
    if all(finite):
        return FloatImages(images, None, ())
    unusable = np.logical_or.reduce([~np.isfinite(image) for image in floats])
    images = {name: np.where(unusable, np.float32(0), image) for name, image in images.items()}
    note = f"{np.count_nonzero(unusable)} non-finite voxels (NaN or infinite) were left out."
    return FloatImages(images, unusable, (note,))


def spacing_of(scan: Scan, image: Image) -> Spacing:
    """The voxel size in mm along the core's axes, estimated from `image` if the scan has none."""
    if scan.grid.sized:
        return scan.grid.core_spacing
    from napari_brainseg.core.anatomy.voxel_size import estimate_spacing

    return estimate_spacing(image)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A scan as a pipeline sees it, with what had to be assumed.

    `keys` gives the scan's name for each of the head's images.
    """

    head: Head
    unusable: Mask | None
    notes: tuple[str, ...]
    doubts: tuple[str, ...]
    keys: Mapping[str, str]


# A head remembers its registration, so a rerun on the same scan is quick.
_prepared: WeakKeyDictionary[Scan, Prepared] = WeakKeyDictionary()


def prepare(scan: Scan) -> Prepared:
    if scan not in _prepared:
        _prepared[scan] = prepare_as(scan, {})
    return _prepared[scan]


def prepare_as(scan: Scan, seen: Mapping[str, str]) -> Prepared:
    """As `prepare`, with the contrasts that some of the scan's images were `seen` to have."""
    from napari_brainseg.core.anatomy.contrast import judge_contrast

    voxels = float_images(_without_colour(scan))
    for name, image in voxels.images.items():
        # A sample nearly always settles it, without reading every voxel.
        if not any(np.ptp(image[(slice(None, None, step),) * image.ndim]) for step in (9, 1)):
            raise InputError(
                f"The {SPELLING.get(name, name)} of {scan.name!r} is constant, so there is "
                "nothing to outline. Check that it is the right file."
            )
    spacing = spacing_of(scan, next(iter(voxels.images.values())))
    keys = {seen.get(name, name): name for name in voxels.images if name in CONTRASTS}
    unnamed = {name: image for name, image in voxels.images.items() if name not in CONTRASTS}
    notes = list(voxels.notes)
    doubts = [
        f"The image whose name or header says {SPELLING[name]} looks like a "
        f"{SPELLING[contrast]}, and was taken as that. Check which it is."
        for contrast, name in keys.items()
        if contrast != name
    ]
    for name, image in unnamed.items():
        contrast = seen.get(name) or judge_contrast(image, spacing)
        said = f"The contrast of the {name} was not stated. It looks like {SPELLING[contrast]}"
        if contrast in keys:
            doubts.append(f"{said}, which is given twice, so it was left out. Name each contrast.")
        else:
            notes.append(f"{said}, which was assumed.")
            keys[contrast] = name
    if not scan.grid.sized:
        notes.append("The scan states no voxel size, so sizes are in pixels.")
    ordered = {n: without_faint_noise(voxels.images[keys[n]]) for n in CONTRASTS if n in keys}
    oriented = scan.grid.oriented and len(spacing) == 3
    head = Head(ordered, spacing, oriented=oriented, judged=bool(unnamed))
    return Prepared(head, voxels.unusable, tuple(notes), tuple(doubts), keys)


def _without_colour(scan: Scan) -> Scan:
    """A grey picture that was loaded as an RGB or RGBA array shows one contrast."""
    images, shape = list(scan.images.values()), scan.grid.shape
    if len(shape) == 3 and not scan.grid.sized and _are_colours(np.moveaxis(images[0], -1, 0)):
        raise InputError(
            f"The array of shape {shape} looks like a picture in RGB, not a volume. "
            "Give its file, one of its channels, or channel_axis=-1."
        )
    if len(shape) == 2 and not scan.images.keys() & CONTRASTS and _are_colours(images):
        return replace(scan, images={"image": images[0]})
    return scan


def _are_colours(planes: Sequence[NDArray[Any]] | NDArray[Any]) -> bool:
    return len(planes) in (3, 4) and all(np.array_equal(planes[0], each) for each in planes[1:3])


def mask_on(grid: Grid, mask: Any) -> Mask | None:
    """A user's mask, if there is one, with the core's axes."""
    if mask is None:
        return None
    inside = grid.to_core(labels_on(mask, grid, role="mask") != 0)
    if not inside.any():
        raise InputError("The mask is empty. Choose one that covers the brain, or give none.")
    return inside


def strokes_on(grid: Grid, strokes: Any) -> Labels | None:
    """A user's strokes, if any are painted, with the core's axes."""
    if strokes is None:
        return None
    painted = grid.to_core(labels_on(strokes, grid, role="strokes"))
    return painted if painted.any() else None


def history_with(
    scan: Scan, step: str, options: Mapping[str, Any], inputs: Mapping[str, Any]
) -> tuple[dict[str, Any], ...]:
    """The scan's history and one more step, which its function and options repeat."""
    given = [role for role, source in inputs.items() if source is not None]
    record = {"step": step, "options": dict(options), "inputs": given, "version": __version__}
    return (*scan.history, record)


def paths_with(scan: Scan, inputs: Mapping[str, Any]) -> tuple[Path, ...]:
    """Every file that a step read, so that no output replaces one."""
    return (*scan.paths, *(path for source in inputs.values() for path in paths_of(source)))


def result_of(
    found: Segmentation,
    scan: Scan,
    step: str,
    options: Mapping[str, Any],
    inputs: Mapping[str, Any],
) -> Result:
    """Put the core's answer on the scan's own grid."""
    doubts = (*scan.doubts, *map(Doubt, found.doubts))
    labels = scan.grid.from_core(found.labels)
    return Result(
        labels=labels,
        checksum=checksum(labels),
        grid=scan.grid,
        kind=found.kind,
        names=found.names,
        name=scan.name,
        stages=Stages(found.stages, scan.grid),
        captions=found.captions,
        notes=(*(note for note in (*scan.notes, *found.notes) if note not in doubts), *doubts),
        doubts=doubts,
        details=found.details,
        history=history_with(scan, step, options, inputs),
        paths=paths_with(scan, inputs),
        build_probabilities=found.probabilities,
        confidence=found.confidence,
        part_confidences=found.part_confidences,
        backdrop=next(iter(scan.images.values())),
    )


def seed_of(rng: Seed | None) -> int:
    """A plain number, so that the history can repeat the run."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**31))
    return SEED.check(rng)


def with_input_notes(found: Segmentation, prepared: Prepared) -> Segmentation:
    """Leave out the unusable voxels, and add what was assumed about the scan."""
    labels = found.labels if prepared.unusable is None else found.labels * ~prepared.unusable
    notes, details = found.summary(labels) if found.summary else ((), {})
    return replace(
        found,
        labels=labels,
        notes=(*prepared.notes, *notes, *found.notes),
        details={**details, **found.details},
        doubts=(*prepared.doubts, *found.doubts),
    )

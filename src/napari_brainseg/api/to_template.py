"""Putting labels and images in the space of the ICBM152 template."""

from dataclasses import dataclass, field
from functools import cache
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec

from napari_brainseg.api.input_checks import checked
from napari_brainseg.api.preparation import history_with, paths_with
from napari_brainseg.api.read import as_scan
from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.api.segment import segment
from napari_brainseg.core.anatomy.standard_space import deformation_of, fitted_contrast
from napari_brainseg.core.anatomy.volume import NO_HEAD, anatomy_of
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.doubts import Doubt
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.evaluate.overlap import values_in
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.progress import announce
from napari_brainseg.core.registration.deformation import AFFINE, SHAPE, Deformation
from napari_brainseg.core.registration.template import read_map
from napari_brainseg.core.registration.transforms import Matrix, transform_points
from napari_brainseg.files.labels import could_be_labels
from napari_brainseg.files.legend import Legend
from napari_brainseg.files.names import SPELLING
from napari_brainseg.files.scans.assembling import read_only
from napari_brainseg.files.scans.labels import labels_on, open_labels
from napari_brainseg.files.scans.sources import paths_of
from napari_brainseg.measures.labelling import Labelling

SPACE = "MNI152NLin2009aSym"  # the template's name in BIDS
NO_SIDES = Doubt("The scan does not say which side is left, so left and right may be swapped.")
_INVERSE_MM = 2.0  # the step of the saved inverse
# An image of whole numbers is taken for labels if so few neighbours in its foreground differ.
# An atlas of 139 structures has about 0.2, and a scan in 6 bits 0.6 or more.
_MOST_EDGES = 0.4
_MOST_LABELS, _FEWEST_GREYS = 4096, 12
_FEWEST_VOXELS = 16  # across a head, which makes each 1 cm wide
_MOST_PARTS = 4  # of a tumour, with its cavity


@cache
def template_grid() -> Grid:
    """The template's 1 mm grid, with a header that names it as MNI space."""
    from nibabel import Nifti1Image

    from napari_brainseg.files.nifti import from_nibabel

    image = Nifti1Image(np.zeros(SHAPE, np.uint8), None)
    image.set_qform(AFFINE, code="mni")
    image.set_sform(AFFINE, code="mni")
    image.header.set_xyzt_units("mm")
    return from_nibabel(image, Path(SPACE)).grid


def template_scan() -> Scan:
    """The template's T1."""
    return Scan({"t1": read_only(read_map("t1")[0])}, template_grid(), "ICBM152")


@dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """The deformation of one scan to the template.

    Attributes
    ----------
    grid : Grid
        The scan's.
    notes : tuple of str
        What it was fitted to, and any `Doubt`.
    """

    deformation: Deformation
    grid: Grid
    name: str
    notes: tuple[str, ...]
    history: tuple[dict[str, Any], ...]
    paths: tuple[Path, ...]

    def apply(self, source: Any) -> "TemplateLabels | TemplateScan":
        """Move other labels or images of the same scan, such as a map of ADC."""
        return self._labels(source) if _holds_labels(source, self.grid) else self._images(source)

    def _labels(self, source: Any) -> "TemplateLabels":
        opened = open_labels(source, like=self.grid)
        labels = labels_on(source, self.grid, "label image", opened)
        moved = self.deformation.labels_in_template(self.grid.to_core(labels))
        legend = Legend.of(opened.legend.kind, opened.legend.names).covering(values_in(labels))
        notes = tuple(
            dict.fromkeys((*self.notes, *getattr(source, "doubts", opened.legend.doubts)))
        )
        return TemplateLabels(
            moved,
            template_grid(),
            legend.kind,  # type: ignore[arg-type]  # Another tool's labels may have none.
            legend.names if opened.legend.names else {},
            f"{self.name} ICBM152",
            notes=notes,
            doubts=tuple(note for note in notes if isinstance(note, Doubt)),
            history=(*getattr(source, "history", ()), self.history[-1]),
            paths=(*self.paths, *paths_of(source)),
            backdrop=template_scan().images["t1"],
            colours=opened.legend.colours,
            transform=self,
        )

    def _images(self, source: Any) -> "TemplateScan":
        scan = as_scan(source)

        def moved(image: Any) -> Image:
            announce("Resampling to the template")
            if (placed := scan.grid.rearrange(image, self.grid)) is None:
                raise InputError(
                    f"{scan.name!r} has {scan.grid}, where the scan has {self.grid}. "
                    "Put it on the scan's grid first, with align."
                )
            return read_only(self.deformation.image_in_template(self.grid.to_core(placed)))

        return TemplateScan(
            {name: moved(image) for name, image in scan.images.items()},
            template_grid(),
            f"{scan.name} ICBM152",
            self.notes,
            (*scan.history, self.history[-1]),
            (*self.paths, *scan.paths),
            maps={name: moved(image) for name, image in scan.maps.items()},
            transform=self,
        )

    def save(
        self, path: str | PathLike[str], *, inverse: bool = False, overwrite: bool = False
    ) -> None:
        """Write one displacement field, affine part included, as a NIfTI for ANTs or ITK.

        It resamples the scan onto the template or, if `inverse`, the template onto the scan.
        """
        from napari_brainseg.files.displacements import write_field

        if not (self.grid.oriented and self.grid.sized):
            raise InputError(
                f"{self.name!r} does not say where its voxels lie, so no other program could "
                "apply its transform. Give the scan as a NIfTI, NRRD or DICOM."
            )
        deformation, to_mm = self.deformation, self.grid.core_affine

        def to_scan(points: Image) -> Image:
            return transform_points(to_mm, deformation.to_scan(points))

        def to_template(points: Image) -> Image:
            voxels = transform_points(np.linalg.inv(to_mm), points)
            return deformation.to_template(voxels, exact=True)

        if inverse:
            lattice = _covering(self.grid, np.diag([*[_INVERSE_MM] * 3, 1]))
        else:  # ITK interpolates between the control points just as we do.
            lattice = _covering(template_grid(), deformation.control_affine)
        mapping = to_template if inverse else to_scan
        write_field(path, mapping, *lattice, overwrite=overwrite, inputs=self.paths)

    def __repr__(self) -> str:
        return f"<Transform: {self.name!r} to ICBM152>"


@dataclass(frozen=True, eq=False, repr=False)
class TemplateLabels(Result):
    """Labels on the template's grid, with the `transform` that put them there."""

    transform: Transform = field(kw_only=True)


@dataclass(frozen=True, eq=False, repr=False)
class TemplateScan(Scan):
    """Images on the template's grid, with the `transform` that put them there."""

    transform: Transform = field(kw_only=True)


def to_template(
    source: Any, scan: Any = None, *, lesion: Any = None, insist: bool = False
) -> TemplateLabels | TemplateScan:
    """Deform labels or an image to the 1 mm ICBM152 2009a symmetric template.

    Parameters
    ----------
    source : Result, Scan, path, array or napari layer
        Labels, which are moved by nearest neighbour, or an image, which is interpolated.
    scan : Scan, path, array or napari layer, optional
        The volume that `source` lies on, in any contrast. By default `source` is the scan.
    lesion : Result, path, array, napari layer or False, optional
        What to leave out of the fit, so that it is not squeezed away. By default it is `source`,
        if that outlines a lesion, and otherwise any tumour that `segment` finds.
    insist : bool
        As in `segment`.

    Returns
    -------
    Result or Scan
        On the template's grid. Its ``transform`` has ``save``, for ANTs or ITK, and ``apply``.

    Examples
    --------
    >>> scan, truth = bs.sample(spacing=4)
    >>> bs.to_template(truth, scan).labels.shape
    (197, 233, 189)
    """
    if scan is None and isinstance(source, Result):
        raise InputError("Labels show too little of a head to be registered. Give their scan too.")
    fixed = as_scan(source if scan is None else scan)
    if fixed.legend or all(could_be_labels(x, _FEWEST_GREYS) for x in fixed.images.values()):
        raise InputError(f"{fixed.name!r} holds labels. Give the labels, and then their scan.")
    if fixed.grid.slice_shape:
        raise InputError(f"{fixed.name!r} is one slice. Only a volume can be put in the template.")
    if sorted(fixed.grid.shape)[1] < _FEWEST_VOXELS:
        raise InputError(f"{fixed.name!r} has too few voxels to show a head.")
    is_labels = scan is not None and _holds_labels(source, fixed.grid)
    own = Labelling.on(source, fixed.grid) if is_labels else None
    transform = _fitted(fixed, own, lesion, insist)
    return (
        transform._labels(source) if own else transform._images(fixed if scan is None else source)
    )


def _fitted(scan: Scan, labels: Labelling | None, lesion: Any, insist: bool) -> Transform:
    prepared = checked(scan, insist=insist, contrasts=False)
    head, anatomy = prepared.head, anatomy_of(prepared.head)
    if not anatomy.headlike:
        raise InputError(f"{NO_HEAD} It cannot be put in the template.")
    mask, said = _left_out(scan, labels, lesion)
    notes = [f"The {SPELLING[fitted_contrast(head)]} was deformed to ICBM152 2009a{said}."]
    notes += map(Doubt, (*scan.doubts, *prepared.doubts, *anatomy.doubts))
    if not (scan.grid.oriented and anatomy.upright) or scan.grid.sides_disputed:
        notes.append(NO_SIDES)
    deformation = deformation_of(head, None if mask is None else scan.grid.to_core(mask))
    given = {"lesion": None if lesion is False else lesion}
    history = history_with(scan, "to_template", {}, given)
    paths = paths_with(scan, given)
    return Transform(deformation, scan.grid, scan.name, tuple(dict.fromkeys(notes)), history, paths)


def _left_out(scan: Scan, labels: Labelling | None, lesion: Any) -> tuple[Mask | None, str]:
    """The voxels that the fit ignores, and a clause that says so."""
    if lesion is False:
        return None, ""
    if lesion is not None:
        mask, what = labels_on(lesion, scan.grid, "lesion") != 0, "the given lesion"
    elif labels and _outlines_lesions(labels):
        mask, what = labels.labels != 0, "what is labelled"
    else:
        mask, what = segment(scan, insist=True).labels != 0, "a tumour that was found in it"
    return (mask, f", without {what}") if mask.any() else (None, "")


def _outlines_lesions(labels: Labelling) -> bool:
    """Labels that do not say are taken for a lesion, unless they are too large or too many."""
    if labels.kind not in (None, "taught"):
        return labels.kind in ("tumour", "lesions")
    try:
        labels.check_size()
    except InputError:
        return False
    return len(values_in(labels.labels)) <= _MOST_PARTS


def _holds_labels(source: Any, grid: Grid) -> bool:
    """Whether a source says that it is labels, or else is whole numbers in even patches."""
    if isinstance(source, Scan):
        images, legend = list(source.images.values()), source.legend
    elif isinstance(source, Result) or hasattr(source, "selected_label"):
        return True
    else:
        try:
            labels, _, legend = open_labels(source, like=grid)
        except InputError:
            return False
        images = [labels]
    if legend and (legend.kind or legend.names):
        return True
    if len(images) > 1 or not could_be_labels(image := images[0], _MOST_LABELS):
        return False
    edges = []
    for axis in range(image.ndim):
        first, second = np.moveaxis(image, axis, 0)[:-1, ::3], np.moveaxis(image, axis, 0)[1:, ::3]
        inside = (first != 0) & (second != 0)
        edges.append(np.sum((first != second) & inside) / max(inside.sum(), 1))
    return bool(max(edges) < _MOST_EDGES)


def _covering(grid: Grid, lattice: Matrix) -> tuple[tuple[int, ...], Matrix]:
    """The shape and affine of the part of an endless lattice that covers a grid."""
    corners = np.transpose(list(product(*((-1, size) for size in grid.shape))))
    index = transform_points(np.linalg.solve(lattice, grid.affine), corners)
    first, last = np.floor(index.min(axis=1)), np.ceil(index.max(axis=1))
    return tuple((last - first + 1).astype(int).tolist()), lattice @ from_matvec(np.eye(3), first)

"""Displacement fields, as ITK and ANTs read them."""

from collections.abc import Callable, Iterable

import nibabel as nib
import numpy as np

from napari_brainseg.core.arrays import Image
from napari_brainseg.core.grid import LPS_TO_RAS
from napari_brainseg.core.registration.transforms import Matrix, transform_points
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.files.nifti import write_nibabel
from napari_brainseg.files.writing import Location, check_output

FIELD_ENDINGS = (".nii.gz", ".nii")


def write_field(
    path: Location,
    mapping: Callable[[Image], Image],
    shape: tuple[int, ...],
    affine: Matrix,
    *,
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
) -> None:
    """Write `mapping`, which takes (3, n) points in RAS mm to others, at the voxels of a grid."""
    check_output(path, overwrite=overwrite, inputs=inputs, endings=FIELD_ENDINGS)
    points = transform_points(affine, np.indices(shape).reshape(3, -1))
    # ITK takes a field with the intent "vector" to be in LPS, along the fifth axis.
    vectors = transform_points(LPS_TO_RAS, mapping(points) - points).T.reshape(*shape, 1, 3)
    image = nib.Nifti1Image(vectors, affine)
    image.header.set_qform(affine, code="aligned")
    image.header.set_intent("vector")
    image.header.set_xyzt_units("mm")
    with writing_whole(path, overwrite=overwrite) as temporary:
        write_nibabel(temporary, image)

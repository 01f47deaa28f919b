"""Small generated patients to teach from."""

from functools import cache

import nibabel as nib
import numpy as np

import napari_brainseg as bs
from napari_brainseg.core.phantom.disease import Tumour
from napari_brainseg.core.phantom.head import generate_head

CENTRES = [(30, 10, 25), (-32, -40, 22), (-28, 18, 20), (33, -35, 28)]
NAMES = {7: "swelling", 300: "mass"}


@cache
def head(number):
    tumour = Tumour(CENTRES[number], radius=13 + number, oedema=8)
    return generate_head(
        spacing=3, contrasts=("flair", "t1ce"), tumours=[tumour], scalp=False, rng=number
    )


def scan(number, *contrasts):
    made = head(number)
    names = contrasts or made.images
    return bs.read(**{name: nib.Nifti1Image(made.images[name], made.affine) for name in names})


def labels(number):
    """A lab's own numbering, which does not divide the core."""
    return np.array([0, 300, 7, 300], np.int16)[head(number).tumour]


@cache
def model():
    """Taught by all but the last patient."""
    return bs.teach([(scan(number), labels(number)) for number in range(3)], names=NAMES)


def cohort(folder, numbers, *, truths=True):
    for number in numbers:
        made, case = head(number), folder / f"patient{number}"
        case.mkdir(parents=True)
        for name, image in {**made.images, **({"seg": labels(number)} if truths else {})}.items():
            nib.save(nib.Nifti1Image(image, made.affine), case / f"{name}.nii")
    return folder

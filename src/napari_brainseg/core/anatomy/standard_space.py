"""A head's deformation to the template, fitted once for each lesion that is left out."""

from hashlib import sha256

from napari_brainseg.core.anatomy.volume import anatomy_of, mask_key, most_complete
from napari_brainseg.core.arrays import Mask
from napari_brainseg.core.head import Head
from napari_brainseg.core.registration.deformation import Deformation
from napari_brainseg.core.registration.diffeomorphic import register_brain

# By how well each tells grey matter, white matter and fluid apart.
_PREFERRED = ("t1", "t1ce", "t2", "flair", "pd")


def fitted_contrast(head: Head) -> str:
    """The contrast that the deformation is fitted to."""
    return most_complete({name: head.images[name] for name in _PREFERRED if name in head.images})


def deformation_of(head: Head, lesion: Mask | None, *, fine: bool = True) -> Deformation:
    """As `register_brain`, for a volume and its (M, N, P) `lesion`."""

    def find() -> Deformation:
        anatomy, image = anatomy_of(head), head.images[fitted_contrast(head)]
        affine = anatomy.to_template.astype(float)
        return register_brain(image, anatomy.brain, affine, lesion=lesion, fine=fine)

    # Every correction of an outline adds a key, so the key is kept short.
    return head.remember(("deformation", sha256(mask_key(lesion) or b"").digest(), fine), find)

"""Running the convolutional network that finds tumours in a single slice."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage as ndi
from scipy.special import expit

from napari_brainseg.core.anatomy.slice_outline import outline_of_head
from napari_brainseg.core.anatomy.slice_square import Square
from napari_brainseg.core.anatomy.slice_view import lead_on_dark
from napari_brainseg.core.arrays import Image, Mask
from napari_brainseg.core.head import Head
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.core.threads import in_parallel

WEIGHTS = Path(str(files(__package__) / "models" / "tumour-slice.onnx"))
SIDE = 192  # pixels across the head
AIR_PERCENTILE = 5
_FLIPS = ((), (-1,), (-2,), (-1, -2))


@dataclass(frozen=True, eq=False)
class Prediction:
    """What the network makes of one image.

    Attributes
    ----------
    tumour, enhancing : (M, N) ndarray of float32
        Probabilities on the slice's grid. In T1ce, the tumour leaves its oedema out.
    presence : float
        The log odds that the picture shows a tumour at all.
    agreement : float
        The soft Dice between the answers for the four mirror images, from 0 to 1.
    """

    tumour: Image
    enhancing: Image
    presence: float
    agreement: float


@cache
def _session(weights: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # One thread for each run gives the same sums on any number of cores.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])


def predict(
    head: Head, contrast: str, marked: Mask | None = None, excluded: Mask | None = None
) -> Prediction:
    """Run the network on one contrast of a slice, and average over its mirror images.

    Parameters
    ----------
    head : Head
    contrast : str
    marked, excluded : (M, N) ndarray of bool, optional
        Pixels that a person has said are tumour, and are not.
    """
    inside = outline_of_head(head).inside
    square = Square.around(inside if inside.any() else ~inside, head.spacing, SIDE)
    image = lead_on_dark(Head({contrast: head.images[contrast]}, head.spacing))
    picture = np.zeros((3, SIDE, SIDE), np.float32)
    picture[0] = square.take_scaled(image, float(np.percentile(image, AIR_PERCENTILE)))
    if marked is not None:
        # The network was fitted to lines three pixels wide.
        cover = square.take(marked)
        picture[1] = ndi.maximum_filter(cover > cover.max() / 2, 3)
    if excluded is not None:
        picture[2] = square.take(excluded) > 0.5
    # With the head's long axis upright, a transposed picture gets the transposed answer.
    order = (0, 2, 1) if _spread(picture[0].T) > _spread(picture[0]) else (0, 1, 2)
    session = _session(WEIGHTS)

    def run(flip: tuple[int, ...]) -> tuple[Image, float]:
        turned = np.ascontiguousarray(np.flip(picture.transpose(order), flip))
        (maps,), (presence,) = session.run(None, {"pictures": turned[None]})
        return np.flip(maps, flip).transpose(order), presence

    maps, presences = zip(*in_parallel(run, _FLIPS), strict=True)
    probas = expit(np.array(maps))
    mean = probas.mean(axis=0)
    agreement = np.minimum(probas[:, 0], mean[0]).sum() / (probas[:, 0].sum() + 1e-6)
    tumour, enhancing = (square.give(resample(each, (SIDE, SIDE))) for each in mean)
    return Prediction(tumour, enhancing, float(np.mean(presences)), float(agreement))


def _spread(image: Image) -> float:
    """The variance of an image's mass from top to bottom."""
    return float(np.cov(np.arange(len(image)), aweights=image.sum(axis=1) + 1e-6))

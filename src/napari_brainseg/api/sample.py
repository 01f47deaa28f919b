"""The sample head."""

from typing import Annotated, NamedTuple

from napari_brainseg.api.result import Result
from napari_brainseg.api.scan import Scan
from napari_brainseg.core.evaluate.regions import TUMOUR_PARTS
from napari_brainseg.core.grid import Grid
from napari_brainseg.core.options import Option, options_of
from napari_brainseg.core.phantom.head import GeneratedHead, generate_head


class Sample(NamedTuple):
    """A generated scan and its tumour's true labels."""

    scan: Scan
    truth: Result


def sample(
    *, spacing: Annotated[float, Option("The voxel size in mm.", least=0.5, most=8)] = 1.0
) -> Sample:
    """Generate a head in FLAIR, T2, T1ce and T1, with a three-part tumour.

    It is a demonstration, and no evidence of accuracy. Every call gives the same head.

    Parameters
    ----------
    spacing : float
        The voxel size in mm.

    Returns
    -------
    scan : Scan
    truth : Result
        1 non-enhancing core, 2 oedema, 3 enhancing.

    Examples
    --------
    >>> scan, truth = bs.sample(spacing=4)
    >>> list(scan.images), truth.kind
    (['flair', 't2', 't1ce', 't1'], 'tumour')
    """
    return sample_of(generate_head(spacing=options_of(sample)["spacing"].check(spacing)))


def sample_of(head: GeneratedHead) -> Sample:
    """Any generated head as a scan with its tumour's truth."""
    grid = Grid(head.brain.shape, head.affine, sized=True, oriented=True)
    for image in head.images.values():
        image.flags.writeable = False
    truth = Result(head.tumour, grid, "tumour", TUMOUR_PARTS, name="sample")
    return Sample(Scan(head.images, grid, name="sample"), truth)

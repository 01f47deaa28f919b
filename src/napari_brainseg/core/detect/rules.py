"""The thresholds that turn the networks' probabilities into labels, in versions.

A taught model runs the detector with the rules of its file's version, so a version never changes,
and a test pins it. To change what the pipelines do, give `CURRENT` other values.
"""

from dataclasses import dataclass

from napari_brainseg.core.arrays import Spacing
from napari_brainseg.core.evaluate.lesions import volume_in_voxels


@dataclass(frozen=True)
class Rules:
    """The defaults are version 2. They were set by hand, by the cross-validation in `training`."""

    # A piece is outlined above the first probability or, if it enhances beside a tumour, the other.
    piece: float = 0.5
    enhancing_piece: float = 0.2
    # Every plaque is bright on T2, in normalised units, but no real training case had a T2.
    plaque_t2: float = 0.5
    # On FLAIR alone, most doubtful pieces with this share of white matter were plaques.
    deep_white: float = 0.7
    deep_white_piece: float = 0.85
    # A result that fills more of the brain is refused.
    most_of_brain: float = 0.5
    # A lesion is a connected region above the first probability with a voxel above the second.
    hysteresis: tuple[float, float] = (0.2, 0.5)
    # In log odds. The best threshold is half the Dice, which for scattered plaques is about 0.7.
    plaque_offset: float = -0.6
    # The best threshold for Dice makes enhancement too large. In 45 gliomas this one had no bias.
    # A lesion with less enhancement than so many mm³ keeps the lower one, so as not to be lost.
    enhancement: float = 0.45
    ample_enhancement_mm3: float = 1000.0
    drops_specks: bool = True
    speck_mm3: float = 10.0  # as in `evaluate.lesions`
    # A piece as large as a ball 8 mm wide needs no other evidence. Twice this lost enhancement.
    evident_mm3: float = 250.0
    # In 45 gliomas, most pieces below these shares, and below this peak probability, were false.
    share_of_largest: float = 0.1
    share_of_lesion: float = 0.02
    certain_enhancement: float = 0.98
    # Vessels and flecks of a mass's own rim enhance too. They were seen up to 7 mm from it.
    fringe_mm: float = 10.0

    def least_voxels(self, shape: tuple[int, ...], spacing: Spacing) -> float:
        """The size below which a piece is a speck. A single voxel always is."""
        return max(volume_in_voxels(self.speck_mm3, shape, spacing), 2)


VERSIONS = {1: Rules(enhancement=0.0, drops_specks=False), 2: Rules()}
CURRENT = VERSIONS[2]

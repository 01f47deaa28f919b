"""The size and the features of a model's two networks, for each thing that it may be taught."""

from typing import NamedTuple

from napari_brainseg.core.teaching.fitting import Design


class Designs(NamedTuple):
    """For the network that shortlists, and for the one that labels."""

    gate: Design
    voxels: Design


_CONTRAST = r"(flair|t2|t1ce|t1|pd)"
# What is the same all over a scan, or is a bare place, lets a network recognise its few patients.
_GATE = Design((24,), 8e4, 1e-3, 256, r"(?!thickness|breadth|symmetry|place).*")
_AROUND = rf"fine.*|{_CONTRAST} (2|4|mirror 4)|white|csf|depth"
# Features over more than a voxel or two would hollow a structure that is wider than the lessons'.
_NEAR = rf"fine white.*|fine {_CONTRAST}( 1.*| 2 (slope|across|out|forward|up))?"

# The built-in answer is good already, and only has to be adjusted.
ADJUSTING = Designs(
    _GATE,
    Design((32, 16), 3e5, 4e-3, 384, rf"{_AROUND}|built-in.*|region . (0|2|4|enclosed)|.*relative"),
)
LESION = Designs(
    _GATE, Design((48, 24), 8e5, 1e-3, 384, rf"{_AROUND}|ventricle.*|white 5|csf 5|aside")
)
STRUCTURE = Designs(
    Design((32, 16), 1e5, 1e-3, 256, rf"(prior|built-in).*|{_CONTRAST} (0|2|low|high)"),
    Design((48, 24), 5e5, 4e-3, 384, rf"(prior|built-in).*|{_NEAR}"),
)

"""The names of the features that this release can compute.

Users' models name them, so what one means must never change, and a test pins each one's values.
To improve a feature, add it under a new name and raise `FEATURES_VERSION`.
"""

import re
from collections.abc import Collection, Iterable

FEATURES_VERSION = 1

_DIRECTION = "out|forward|up"
_OF_CONTRAST = (
    "0|2|low|high|opened|closed|(mirror )?(4|8|opened 4|closed 4)|mirror shown|given"
    "|healthy|lesion|part|relative"
)
_SHARED = (
    "(white|csf)( 5)?|depth|aside|symmetry|breadth|thickness|brain [28]"
    "|region [0-3] ([0248]|odds|most|enclosed)|region 0 (mirror 8|symmetry|volume)"
)
_OF_DETECTOR = (
    "{contrast} 1|grown (excess|level|region|region 3|enclosed)|size|share|count"
    "|(odds|highest odds|around|clusters) [0-3]"
    "|contrast {contrast}|slices|edge|piece|missed (piece|voxel|share)"
)
_OF_TAUGHT = (
    f"built-in( 3| chance| label [123])?|place [012]|ventricle( [25]( ({_DIRECTION}))?)?"
    r"|prior \d+ [24]|fine (white|fluid) (1\.2|3)|fine below white|fine {contrast}( relative)?"
    f"|fine {{contrast}} [12]( (slope|curvature|across|anisotropy|skew|{_DIRECTION}))?"
)


def unknown_features(names: Iterable[str], contrasts: Collection[str], *, taught: bool) -> set[str]:
    """Those of a `taught` network's or a detector's names that these contrasts cannot give."""
    pattern = f"{{contrast}} ({_OF_CONTRAST})|{_SHARED}|{_OF_TAUGHT if taught else _OF_DETECTOR}"
    known = re.compile(pattern.format(contrast=f"({'|'.join(contrasts)})"))
    return {name for name in names if not known.fullmatch(name)}

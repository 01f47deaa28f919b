"""A table's columns and cells in words, for reading. Saved tables keep the names of scripts."""

import re
from numbers import Integral, Real
from typing import Any

from napari_brainseg.files.legend import display_name
from napari_brainseg.files.names import SPELLING
from napari_brainseg.measures.sizes import rounded_size

# By the ending of a column's name, the longest first.
_UNITS = {
    "ml_per_month": "mL per month",
    "ml": "mL",
    "mm2": "mm²",
    "mm3": "mm³",
    "mm": "mm",
    "px": "pixels",
    "db": "dB",
    "percent": "%",
    "days": "days",
    "seconds": "s",
}
# By a column's name without its unit.
_TITLES = {
    "necrotic": "Non-enhancing core",
    "long": "Long diameter",
    "perpendicular": "Perpendicular diameter",
    "core_long": "Core, long diameter",
    "core_perpendicular": "Core, perpendicular",
    "product": "Product of diameters",
    "diameter": "Longest extent",
    "axial_diameter": "Longest axial extent",
    "measurable": "Measurable by RANO",
    "ventricle": "Distance to ventricles",
    "total": "All lesions",
    "midline_shift_to": "Direction of midline shift",
    "baseline": "Change from baseline",
    "nadir": "Change from nadir",
    "product_nadir": "Product, from nadir",
    "doubling": "Doubling time",
    "percent_of_image": "Share of image (%)",
    "percent_of_brain": "Share of brain (%)",
    "seconds": "Time (s)",
    "ids": "Lesion numbers",
    "p_holm": "p, Holm-corrected",
    "p": "p",
    "xie_beni": "Xie–Beni index",
    "i_index": "I index",
    "sym": "Sym index",
    **{f"mni_{axis}": f"MNI {axis} (mm)" for axis in "xyz"},
    **{f"centre_{axis}": f"Centre, axis {axis} (index)" for axis in "012"},
}
_WORDS = {
    **SPELLING,
    **{word: word.upper() for word in ("hd95", "mse", "psnr", "sd", "tp", "fp", "fn", "tn")},
    **{word: word.upper() for word in ("adc", "csf", "icc", "rano", "cv")},
    "dice": "Dice",
    "jaccard": "Jaccard",
    "lesionwise": "lesion-wise",
    "std": "SD",
    "truth": "true",
    "low": "(95% CI, low)",
    "high": "(95% CI, high)",
}
_WHOLE_MM = re.compile(r"(long|perpendicular|midline_shift)_(mm|px)$|product_mm2$")


def heading(column: str) -> str:
    """A column's name in words, with its unit.

    Examples
    --------
    >>> [heading(name) for name in ("volume_ml", "lesionwise_hd95_mm", "mean_t1ce", "days")]
    ['Volume (mL)', 'Lesion-wise HD95 (mm)', 'Mean T1ce', 'Days']
    """
    if not re.fullmatch(r"[a-z0-9_]+", column):  # It is a user's, or in words already.
        return column
    ending = next((each for each in _UNITS if column.endswith(f"_{each}")), "")
    name = column.removesuffix(f"_{ending}") if ending else column
    words = name.split("_")
    # Only as the last word are "low" and "high" the ends of an interval.
    said = " ".join(
        word if word in ("low", "high") and at < len(words) else _WORDS.get(word, word)
        for at, word in enumerate(words, 1)
    )
    title = _TITLES.get(name) or said[:1].upper() + said[1:]
    return f"{title} ({_UNITS[ending]})" if ending else title


def cell_text(cell: Any, column: str) -> str:
    """A value as it is read. A size has the digits that it has in the editor and the report."""
    import numpy as np
    import pandas as pd

    if isinstance(cell, bool | np.bool_):
        return "yes" if cell else "no"
    if pd.api.types.is_scalar(cell) and pd.isna(cell):
        return ""
    if isinstance(cell, Integral):
        return f"{int(cell):,}" if column.endswith(("voxels", "_px")) else str(cell)
    if not isinstance(cell, Real):
        return display_name(str(cell))
    if _WHOLE_MM.search(column) or abs(value := float(cell)) >= 1000:
        return f"{float(cell):,.0f}"
    return rounded_size(value, column) if column.endswith(("_ml", "_mm2")) else f"{value:.3g}"

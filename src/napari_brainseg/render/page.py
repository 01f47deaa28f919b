"""HTML pages that need no other file and no network."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from math import isnan
from numbers import Integral, Real
from os import PathLike
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, Template

from napari_brainseg import __version__
from napari_brainseg.files.atomic import writing_whole
from napari_brainseg.files.sharing import without_machine_paths


def number(value: Any) -> str:
    """A cell as text: numbers to a useful precision, and a dash where there is no value."""
    if value is None or (isinstance(value, Real) and isnan(value)):
        return "–"
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if isinstance(value, Integral) or 1000 <= size < 1e7:
        return f"{value:,.0f}"
    if 10 <= size < 1000:
        return f"{value:.1f}"
    return f"{value:.3f}" if 0.01 <= size < 10 else f"{value:.3g}"


def unbroken(text: str) -> str:
    """Text in which no line can break within a size, such as "31 × 24 mm"."""
    return re.sub(r"(?<=\d) (?=×|m[mL])|(?<=×) ", "\xa0", text)


def data_uri(png: bytes) -> str:
    """A picture as the ``src`` of an ``img``."""
    return f"data:image/png;base64,{b64encode(png).decode()}"


def _shareable(value: Any) -> Any:
    is_prose = isinstance(value, str) and not hasattr(value, "__html__") and value[:5] != "data:"
    return without_machine_paths(value) if is_prose else value


@cache
def environment(*packages: str) -> Environment:
    """The templates of this package and of `packages`. All that is put in them is escaped."""
    loaders = [PackageLoader(package) for package in (*packages, "napari_brainseg.render")]
    made = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        finalize=_shareable,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {"number": number, "unbroken": unbroken, "data_uri": data_uri}
    made.globals["version"] = __version__
    return made


def write_page(
    path: str | PathLike[str],
    template: Template,
    *,
    overwrite: bool = False,
    inputs: Iterable[str | PathLike[str]] = (),
    **context: Any,
) -> None:
    """Write a page piece by piece, so that a generator in `context` is never held whole."""
    with writing_whole(path, overwrite=overwrite, inputs=inputs) as temporary:
        template.stream(**context).dump(str(temporary), "utf-8", errors="backslashreplace")

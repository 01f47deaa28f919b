"""Python that repeats a recipe's steps."""

import bz2
from base64 import b64encode
from collections.abc import Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_brainseg.api.result import Result
from napari_brainseg.core.errors import InputError
from napari_brainseg.layers.reading import is_layer

if TYPE_CHECKING:
    from napari_brainseg.api.model import Model

_WIDTH = 88
_FIND_VIEWER = """\
if "viewer" not in globals():
    viewer = napari.current_viewer()"""
_UNPACK = '''\
def unpack(shape, dtype, text):
    """An array that is stored in this script."""
    return np.frombuffer(bz2.decompress(base64.b64decode(text)), dtype).reshape(shape)
'''


class Code(str):
    """A Python expression, which goes into a script as it is."""


def call(function: str, *arguments: str, assign: str) -> str:
    """A statement that calls one of our functions, on one line if it fits."""
    line = f"{assign} = bs.{function}({', '.join(arguments)})"
    if len(line) <= _WIDTH:
        return line
    return "\n".join([f"{assign} = bs.{function}(", *(f"    {each}," for each in arguments), ")"])


def model_source(model: "Model") -> str:
    """An expression for a taught model: its file if that is as it was, or else its bytes."""
    with suppress(OSError):
        if model.path and model.path.read_bytes() == model.taught.content:
            return repr(str(model.path))
    lines = wrap(model.taught.content.hex(), _WIDTH - 8)
    return "bytes.fromhex(" + "".join(f"\n    {line!r}" for line in lines) + "\n)"


class Script:
    """Collects statements, and the imports and definitions that their sources need."""

    def __init__(self) -> None:
        self.statements: list[str] = []
        self._uses_viewer = self._uses_arrays = False

    def source(self, source: Any) -> str:
        """An expression for a path, layer, array or `Code`, or for a list of them."""
        if isinstance(source, Code):
            return source
        if isinstance(source, str | PathLike):
            return repr(str(Path(source).expanduser().absolute()))
        if isinstance(source, list | tuple):
            return f"[{', '.join(map(self.source, source))}]"
        if is_layer(source):
            self._uses_viewer = True
            return f"viewer.layers[{source.name!r}]"
        array = source.labels if isinstance(source, Result) else source
        if not isinstance(array, np.ndarray):
            raise InputError(
                f"A script cannot refer to a {type(source).__name__}. "
                "Give the paths, layers or arrays that it was read from."
            )
        self._uses_arrays = True
        packed = wrap(b64encode(bz2.compress(array.tobytes())).decode(), _WIDTH - 8)
        text = "".join(f"\n    {line!r}" for line in packed)
        return f"unpack({array.shape}, {array.dtype.str!r},{text}\n)"

    def read(self, scan: Any) -> None:
        """Add the statement that binds `scan`. A mapping holds the keywords of `read`."""
        if isinstance(scan, Code):
            self.statements.append(f"scan = {scan}")
            return
        given = scan if isinstance(scan, Mapping) else {"source": scan}
        arguments: list[str] = []
        for name, value in given.items():
            plain = name in ("series", "spacing", "channel_axis")
            said = repr(np.asarray(value).tolist()) if plain else self.source(value)
            arguments.append(said if name == "source" and not arguments else f"{name}={said}")
        self.statements.append(call("read", *arguments, assign="scan"))

    def __str__(self) -> str:
        standard = ["base64", "bz2"] * self._uses_arrays
        others = ["napari"] * self._uses_viewer + ["numpy as np"] * self._uses_arrays
        blocks = [_imports(standard), _imports([*others, "napari_brainseg as bs"])]
        blocks += ["\n" + _UNPACK] * self._uses_arrays + [_FIND_VIEWER] * self._uses_viewer
        return "\n\n".join(filter(None, [*blocks, "\n".join(self.statements)])) + "\n"


def _imports(modules: Iterable[str]) -> str:
    return "\n".join(f"import {module}" for module in modules)

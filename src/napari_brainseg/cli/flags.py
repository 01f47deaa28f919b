"""The flags that several commands share."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import napari_brainseg as bs
from napari_brainseg.core.errors import InputError

if TYPE_CHECKING:
    from napari_brainseg.api.result import Result
    from napari_brainseg.api.scan import Scan

Decorator = Callable[[Callable[..., Any]], Any]


class _Path(click.Path):
    """Not checked here, so that a bad file has the same message as in Python and napari."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if value == "":  # An unset shell variable, which would pass for the current folder.
            self.fail("The path is empty.", param, ctx)
        return Path(os.path.expanduser(value))  # noqa: PTH111


PATH = _Path()
_CONTRASTS = {"flair": "FLAIR", "t2": "T2", "t1": "T1", "t1ce": "enhanced T1", "pd": "PD"}


def together(*decorators: Decorator) -> Decorator:
    """Several flags as one decorator, in the order of the help."""

    def decorate(function: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def file(*names: str, help: str, **rest: Any) -> Decorator:
    """A flag that takes a path."""
    return click.option(*names, type=PATH, help=help, **{"metavar": "FILE", **rest})


def millimetres(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(size) for size in re.split("[,x×]", text))
    except ValueError:
        raise ValueError(f"{text!r} is not a voxel size. Write it as 0.5,0.5 or 1,1,5.") from None


def number_of_clusters(text: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"{text!r} is not a number of clusters. Give one such as 3, or auto.")
    return text if text == "auto" else int(text)


series = click.option(
    "--series", metavar="WHICH", help="Series of a study, or volumes of a 4D file: flair=3,t1ce=5."
)
spacing = click.option(
    "--spacing", type=millimetres, metavar="MM,MM[,MM]", help="The voxel size, for a picture."
)
clusters = click.option(
    "-k", "--n-clusters", type=number_of_clusters, metavar="N|auto", help="How many clusters."
)
seed = click.option(
    "--rng",
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    help="The seed of every random choice.  [default 0]",
)
recipe = file("--recipe", help="Repeat saved steps.")
model = file("--model", help="Segment with a model that teach saved.")
mask = file("--mask", help="A brain mask to use, in place of finding the brain.")
truth = file("--truth", help="Score against these true labels.")
kind = click.option(
    "--kind",
    metavar="KIND",
    help="How to read the labels: tumour, tissue, lesions, clusters, mask, taught.",
)
numbering = click.option(
    "--numbering",
    metavar="NUMBERING",
    help="The labels' numbering: 1=oedema,2=core,3=enhancing,4=cavity, decathlon or brats2024.",
)
truth_labels = click.option(
    "--truth-labels",
    metavar="NUMBERING",
    help="The truth's numbering: 1=oedema,2=core,3=enhancing,4=cavity, decathlon or brats2024.",
)
insist = click.option(
    "--insist", is_flag=True, help="Go on even if an image fails the input checks."
)
workers = click.option(
    "--workers", metavar="N", help="Local workers.  [default as cores and memory allow]"
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Use this running Dask cluster instead."
)
show = click.option("--show", is_flag=True, help="Open the result in napari.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace outputs that exist.")


def given(**values: Any) -> dict[str, Any]:
    """Only the flags that were given, so that the defaults stay the API's."""
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class ScanFlags:
    """The argument SCAN, and the flags that replace it or say how to read it."""

    scan: Path | None
    flair: Path | None
    t2: Path | None
    t1: Path | None
    t1ce: Path | None
    pd: Path | None
    sample: bool
    series: str | None
    spacing: tuple[float, ...] | None

    @property
    def files(self) -> dict[str, Any]:
        """The paths that were given, keyed by the keywords of `read`."""
        return given(source=self.scan, **{name: getattr(self, name) for name in _CONTRASTS})

    @property
    def reading(self) -> dict[str, Any]:
        """`read`'s other keywords."""
        return given(series=self.series, spacing=self.spacing)

    def read(self) -> "tuple[Scan, Result | None]":
        """The scan, and its truth if it is the sample."""
        if self.sample and (self.files or self.reading):
            raise InputError("--sample is a whole scan. Give no file, series or spacing with it.")
        if not self.sample and not self.files:
            flags = ", ".join(f"--{name}" for name in _CONTRASTS)
            raise InputError(f"No scan was given. Give a file or folder, {flags}, or --sample.")
        return bs.sample() if self.sample else (bs.read(**self.files, **self.reading), None)


def gathered(group: type, keyword: str) -> Decorator:
    """Pass the flags that are the fields of the dataclass `group` as one `keyword`."""

    def decorate(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def command(**values: Any) -> Any:
            own = group(**{field.name: values.pop(field.name, None) for field in fields(group)})
            return function(**values, **{keyword: own})

        return command

    return decorate


source = together(
    click.argument("scan", type=PATH, required=False),
    *(file(f"--{name}", help=f"The {title} image.") for name, title in _CONTRASTS.items()),
    click.option("--sample", is_flag=True, help="Use a generated head in place of a scan."),
    series,
    spacing,
    gathered(ScanFlags, "source"),
)

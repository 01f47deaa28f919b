"""The files that a command writes. All are checked before the work starts."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_brainseg.cli import printing
from napari_brainseg.core.errors import InputError, cause_of

if TYPE_CHECKING:
    import pandas as pd

    from napari_brainseg.api.result import Result
    from napari_brainseg.core.grid import Grid

Endings = tuple[str, ...]
Writer = Callable[..., None]

TABLE_ENDINGS = (".csv", ".tsv", ".txt")


@dataclass
class OutputFiles:
    """A command's outputs, none of which may be one of its `inputs` or another output."""

    inputs: Iterable[Any]
    overwrite: bool
    _endings: dict[Path, Endings] = field(default_factory=dict)
    _writers: dict[Path, Writer] = field(default_factory=dict)
    _kept: list[Path] = field(default_factory=list)
    _stale: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.inputs = [each for each in self.inputs if isinstance(each, Path)]

    def reserve(self, path: Path | None, endings: Endings) -> None:
        """Check a path, if it was given."""
        from napari_brainseg.files.atomic import folded
        from napari_brainseg.files.writing import check_output

        if path is None:
            return
        check_output(path, overwrite=self.overwrite, inputs=self.inputs)
        if not path.name.lower().endswith(endings):
            raise InputError(f"{path} cannot hold this output. End it in {', '.join(endings)}.")
        if folded(os.path.realpath(path)) in (folded(os.path.realpath(p)) for p in self._endings):
            raise InputError(f"{path} is given for two outputs. Give each a name of its own.")
        self._endings[path] = endings

    def check_against(self, paths: Iterable[Path], grid: "Grid", images: Iterable[Any]) -> None:
        """Check again once the scan is read: its files, and that the `images` can hold its grid."""
        from napari_brainseg.files.writing import check_output

        self.inputs = [*self.inputs, *paths]
        for path in self._endings:
            fit = grid if path in images else None
            check_output(path, overwrite=self.overwrite, inputs=self.inputs, grid=fit)

    def add(self, path: Path | None, writer: Writer) -> None:
        """`writer` takes the path and `overwrite`."""
        if path is not None:
            self._writers[path] = writer

    def write_labels(self, path: Path | None, save: Writer) -> None:
        """Write labels at once, so that they are not lost if another output fails.

        If their own format fails, they are kept as NIfTI beside it.
        """
        from napari_brainseg.files.names import stem

        if path is None:
            return
        try:
            save(path, overwrite=self.overwrite)
        except Exception as error:
            names = (f"{stem(path)}{f'-{n}' * (n > 1)}.nii.gz" for n in count(1))
            spare = next(each for each in map(path.with_name, names) if not os.path.lexists(each))
            try:
                save(spare)
            except InputError:
                raise error from None
            raise InputError(f"{cause_of(error)} The labels were kept as {spare}.") from error
        self._kept.append(path)

    def add_bytes(self, path: Path, content: bytes) -> None:
        from napari_brainseg.files.atomic import write_bytes

        self.add(path, partial(write_bytes, content))

    def add_table(self, path: Path | None, frame: "pd.DataFrame") -> None:
        from napari_brainseg.files.tables import write_table

        self.add(path, partial(write_table, frame))

    def write(self) -> None:
        """Write them all. If one fails, the new files are removed again, except the labels."""
        new = [path for path in self._writers if not path.exists()]
        done = []
        try:
            for path, writer in self._writers.items():
                path.parent.mkdir(exist_ok=True)
                writer(path, overwrite=self.overwrite)
                done.append(path)
        except BaseException:
            for path in set(done) & set(new):
                path.unlink()
            raise
        needed = {path.resolve() for path in (*self.inputs, *self._writers, *self._kept)}
        for path in self._stale:
            if path.resolve() not in needed:
                path.unlink()

    def print_written(self) -> None:
        for path in (*self._kept, *self._writers):
            printing.wrote(path)

    def reserve_folder(self, folder: Path | None) -> None:
        """Check a folder for files whose names are not known yet."""
        from napari_brainseg.files.writing import check_output

        if folder is None:
            return
        if not folder.exists():
            check_output(folder)
        elif not folder.is_dir():
            raise InputError(f"{folder} is a file. Give the name of a folder.")
        elif any(folder.iterdir()) and not self.overwrite:
            raise InputError(f"{folder} is not empty. Choose another folder, or give --overwrite.")

    def add_within(self, folder: Path, writers: Iterable[tuple[str, Writer]]) -> None:
        """Add named files in a folder that `reserve_folder` has passed."""
        for name, writer in writers:
            if folder.exists():
                self.reserve(folder / name, ("",))
            self.add(folder / name, writer)

    def add_stages(self, folder: Path, result: "Result") -> None:
        """Add a result's stages, in place of any that an earlier run wrote there."""
        from napari_brainseg.files.nifti import is_stage

        self.add_within(folder, _stage_files(result))
        self._stale += filter(is_stage, folder.glob("[0-9][0-9]-*.nii.gz"))


def _stage_files(result: "Result") -> Iterator[tuple[str, Writer]]:
    """Each stage's file name and writer, numbered in the pipeline's order."""
    from pathvalidate import sanitize_filename

    from napari_brainseg.files.nifti import STAGE
    from napari_brainseg.files.writing import write_images

    if not result.stages:
        raise InputError("This pipeline or method has no stages. Leave --stages out.")
    for number, (title, image) in enumerate(result.stages.items(), 1):
        name = sanitize_filename(f"{number:02}-{title}".replace(" ", "-"), "-")
        yield f"{name}.nii.gz", partial(write_images, images={STAGE: image}, grid=result.grid)


def probability_writer(result: "Result") -> Writer:
    """The writer of one map per label."""
    from napari_brainseg.files.writing import write_images

    if result.probabilities is None:
        raise InputError(
            "This pipeline or method gives hard labels only. Leave --probabilities out, "
            "or choose a soft method such as fcm or em."
        )
    maps = {f"probability {n}": each for n, each in enumerate(result.probabilities, 1)}
    return partial(write_images, images=maps, grid=result.grid)

"""Filling a folder only once all its files are ready, and never over anybody's work."""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from napari_brainseg.cohort.digests import digest_of_file
from napari_brainseg.cohort.manifest import Busy, Manifest, check_writable, locked, write_json
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import temporaries_in, temporary_in

# Each file's path and SHA-256. Other tools pass over a hidden file.
MANIFEST = ".brainseg-export.json"


def clear_unfinished(output: Path) -> None:
    """Remove what a killed export left, which may hold cases that were since rejected."""
    try:
        for path in temporaries_in(output):
            if path.is_dir():
                with locked(path):  # A running export holds its own.
                    pass
                shutil.rmtree(path)
            elif path.suffix == Path(MANIFEST).suffix:
                path.unlink()
    except Busy:
        raise InputError(f"Another export is writing to {output}. Wait for it to end.") from None
    except OSError as error:
        raise InputError(
            f"{path} is left from an unfinished export and could not be removed. Delete it."
        ) from error


@contextmanager
def staging(output: Path, inputs: Iterable[Path], *, overwrite: bool) -> Iterator[Path]:
    """Give an empty folder, whose contents become those of `output` if the block succeeds."""
    check_writable(output)
    target = output.resolve()
    if inside := next((path for path in inputs if path.resolve().is_relative_to(target)), None):
        raise InputError(f"{inside} is an input, which is never replaced. Choose another folder.")
    _replaceable(output, overwrite=overwrite)
    existed, temporary = output.exists(), temporary_in(output)
    root = temporary / "files"
    try:
        root.mkdir(parents=True)
        with locked(temporary):
            yield root
            # Somebody may have added to the folder in the meantime.
            _swap(output, root, _replaceable(output, overwrite=overwrite))
    except OSError as error:
        raise InputError(
            f"{output} could not be written: {error.strerror or error}. "
            "Check the free space and permissions, or choose another place."
        ) from error
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                output.rmdir()  # It is empty only after a failure.


def _swap(output: Path, root: Path, old: Manifest) -> None:
    """Go file by file, since a folder may also hold hidden files that are not ours."""
    folders = {parent for name in old.digests for parent in Path(name).parents[:-1]}
    old.remove()
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):  # It is not empty.
            (output / folder).rmdir()
    # The manifest goes first, so that it lists whatever is there if this is cut short.
    new = {name: digest_of_file(root / name) for name in _names_in(root)}
    write_json(list(new.items()), output / MANIFEST)
    for name in new:
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(root / name, output / name)


def _names_in(folder: Path, prefix: str = "") -> Iterator[str]:
    """The relative path of each file that is not hidden."""
    for path in sorted(folder.glob("[!.]*")):
        name = prefix + path.name
        yield from _names_in(path, f"{name}/") if path.is_dir() else [name]


def _replaceable(output: Path, *, overwrite: bool) -> Manifest:
    """What the folder holds, if that is nothing, or an untouched export that may be replaced."""
    if not (names := list(_names_in(output))):
        return Manifest(output, {})
    try:
        manifest = Manifest(output, dict(json.loads((output / MANIFEST).read_bytes())))
    except (OSError, ValueError, TypeError):
        raise InputError(f"{output} holds other files. Choose a new or empty folder.") from None
    if not overwrite:
        raise InputError(
            f"{output} holds an earlier export. Choose another folder, or replace it with "
            "--overwrite (overwrite=True in Python)."
        )
    if edited := next((name for name in names if not manifest.is_unedited(name)), None):
        raise InputError(
            f"{output / edited} was changed or added since the export, and is never replaced. "
            "Move it away, or choose another folder."
        )
    return manifest

"""Files are written whole or not at all, and never over an input."""

import os
import re
import secrets
import shutil
import time
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from napari_brainseg.core.errors import InputError
from napari_brainseg.files.formats import companions, ending_of, files_in, is_dicom, is_picture

_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6)  # seconds between attempts to replace a locked file


def folded(name: str) -> str:
    """A name or path as macOS and Windows compare it."""
    return unicodedata.normalize("NFC", name).casefold().rstrip(". ")


def temporary_in(folder: Path, ending: str = "") -> Path:
    """A new, hidden name for a file or folder that is still being written."""
    return folder / f".partial-{secrets.token_hex(6)}{ending}"


def temporaries_in(folder: Path) -> list[Path]:
    """The temporary files and folders that a killed process left behind."""
    named = re.compile(r"\.partial-[0-9a-f]{12}(\..+)?")
    return [path for path in folder.glob(".partial-*") if named.fullmatch(path.name)]


def _replaces(path: Path, source: Path) -> bool:
    """Whether `path` is the input `source`, by any name, or a file of the same image."""
    if source.is_dir():
        parts = list(files_in(source)) if is_dicom(path) else []
        parts += [file for file in files_in(source, nested=False) if _is_slice(file)]
    else:
        parts = [source, *companions(source)]
    return any(part.exists() and path.samefile(part) for part in parts)


def _is_slice(file: Path) -> bool:
    return is_picture(file) and any(map(str.isdigit, file.name))


def check_destination(
    path: str | PathLike[str], *, overwrite: bool, inputs: Iterable[str | PathLike[str]] = ()
) -> Path:
    """Refuse a path that cannot or must not be written, and give it with links followed."""
    given = Path(path).expanduser()
    target = Path(os.path.realpath(given))
    try:
        exists, has_folder = target.exists(), target.parent.is_dir()
    except OSError as error:
        raise _unwritable(given, error) from error
    if not has_folder:
        raise InputError(f"The folder {given.parent} does not exist. Create it, or choose another.")
    if exists:
        if not target.is_file():
            raise InputError(f"{given} is a folder or a device. Give the name of a file.")
        if any(_replaces(target, Path(source).expanduser()) for source in inputs):
            raise InputError(f"{given} is an input, which is never replaced. Choose another name.")
        if not overwrite:
            raise InputError(
                f"{given} already exists. Choose another name, or replace it with --overwrite "
                "(overwrite=True in Python)."
            )
    if not os.access(target.parent, os.W_OK) or (exists and not os.access(target, os.W_OK)):
        raise InputError(f"{given} may not be written. Check permissions, or choose another place.")
    return target


def _unwritable(path: object, error: OSError) -> InputError:
    return InputError(
        f"{path} could not be written: {error.strerror or error}. Nothing was changed. "
        "Close it in any other program, check the free space and permissions, or choose another "
        "place."
    )


@contextmanager
def writing_whole(
    path: str | PathLike[str], *, overwrite: bool, inputs: Iterable[str | PathLike[str]] = ()
) -> Iterator[Path]:
    """Give a temporary path with the same ending, which becomes `path` if the block succeeds."""
    target = check_destination(path, overwrite=overwrite, inputs=inputs)
    ending = ending_of(path) or Path(path).suffix
    temporary = temporary_in(target.parent, ending)
    try:
        # Unlike tempfile's, this file gets the permissions that the umask asks for.
        temporary.touch(exist_ok=False)
        if target.exists():
            with suppress(OSError):  # FAT and some network shares have no modes to set.
                shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())  # Some file systems report a full disk only now.
        # Another program may have taken the name in the meantime.
        check_destination(path, overwrite=overwrite)
        _move(temporary, target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        with suppress(OSError):  # An error here must not hide the one that is being raised.
            temporary.unlink()


def write_bytes(
    content: bytes,
    path: str | PathLike[str],
    *,
    overwrite: bool = True,
    inputs: Iterable[str | PathLike[str]] = (),
) -> None:
    """Write a file whole or not at all."""
    with writing_whole(path, overwrite=overwrite, inputs=inputs) as temporary:
        temporary.write_bytes(content)


def _move(source: Path, target: Path) -> None:
    """Windows refuses while another reader, such as a virus scanner, has either file open."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)

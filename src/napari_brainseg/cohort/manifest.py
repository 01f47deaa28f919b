"""Writing into an output folder: its lock, and the record of which files we wrote."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from napari_brainseg.cohort.cases import LOCK
from napari_brainseg.cohort.digests import digest_of_file, for_json
from napari_brainseg.core.errors import InputError
from napari_brainseg.files.atomic import check_destination, writing_whole

# Version 2 only added fields, whose defaults are right for version 1.
VERSION = 2

# Called as ``write(path, overwrite=True)``.
FileWriter = Callable[..., object]


@dataclass
class Manifest:
    """The files that we wrote into a folder. One that differs from its digest is the user's edit.

    Attributes
    ----------
    folder : Path
    digests : dict of str to str
        The SHA-256 of each file as it was written, by its path within the folder. It is updated in
        place, and the caller stores it.
    outside : mapping of str to Path
        The paths of any files that do not lie in the folder.
    """

    folder: Path
    digests: dict[str, str]
    outside: Mapping[str, Path] = field(default_factory=dict)

    def path(self, name: str) -> Path:
        """Where a file lies. A stored name cannot lead out of the folder."""
        escapes = Path(name).anchor or ".." in Path(name).parts
        return self.outside.get(name) or self.folder / (Path(name).name if escapes else name)

    def is_unedited(self, name: str) -> bool:
        """Whether a file is there, as we wrote it."""
        path = self.path(name)
        return path.is_file() and digest_of_file(path) == self.digests.get(name)

    @property
    def is_complete(self) -> bool:
        """Whether every file is still there."""
        return all(self.path(name).exists() for name in self.digests)

    def write(self, files: Mapping[str, FileWriter], *, inputs: Collection[Path] = ()) -> None:
        """Write `files` in place of all the earlier ones. Any edited file is first copied."""
        self.remove(but=files, inputs=inputs)
        for name, write in files.items():
            check_destination(path := self.path(name), overwrite=True, inputs=inputs)
            keep_if_edited(path, self.digests.get(name))
            write(path, overwrite=True)
            self.digests[name] = digest_of_file(path)

    def remove(self, *, but: Collection[str] = (), inputs: Collection[Path] = ()) -> None:
        """Remove the files, except `inputs`. Any edited file is first copied."""
        for name in [name for name in self.digests if name not in but]:
            path, digest = self.path(name), self.digests.pop(name)
            if path.exists() and not any(each.exists() and path.samefile(each) for each in inputs):
                keep_if_edited(path, digest)
                path.unlink()


def keep_if_edited(path: Path, known: str | None) -> None:
    """Copy aside a file that is about to be replaced, unless its digest is the `known` one."""
    if (present := digest_of_file(path)) not in ("", known):
        _copy_once(path, path.parent, edited_name(path.name, present), present)


def edited_name(name: str, digest: str) -> str:
    """The name of the copy of a file that was changed by hand."""
    return f"edited-{digest[:8]}-{name}"


def keep_in(folder: Path, files: Iterable[Path]) -> None:
    """Copy those of the files that exist into a folder."""
    for path in files:
        if digest := digest_of_file(path):
            folder.mkdir(parents=True, exist_ok=True)
            _copy_once(path, folder, path.name, digest)


def _copy_once(path: Path, folder: Path, name: str, digest: str) -> None:
    """An earlier copy that differs, as after editing it, keeps its name."""
    target, number = folder / name, 1
    while (present := digest_of_file(target)) not in ("", digest):
        number += 1
        target = folder / f"{number}-{name}"
    if not present:
        copy_whole(path, target)


def copy_whole(path: Path, target: Path) -> None:
    """Copy a file over another, whole or not at all."""
    with writing_whole(target, overwrite=True) as temporary:
        shutil.copyfile(path, temporary)


def write_json(content: Any, path: Path, *, overwrite: bool = True, indent: int = 2) -> None:
    """Write JSON piece by piece, since an index may list many thousands of cases."""
    with (
        writing_whole(path, overwrite=overwrite) as temporary,
        temporary.open("w", encoding="utf-8") as file,
    ):
        json.dump(content, file, indent=indent, default=for_json)
        file.write("\n")


class NewerFormat(InputError):
    """A later release wrote the file, so it may hold what this one would lose."""


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass
class VersionedFile:
    """A dataclass that is stored as a JSON `file`. `remedy` says what to do if that is damaged."""

    file: ClassVar[str]
    remedy: ClassVar[str] = ""
    default_version: ClassVar[int | None] = None

    def save(self, folder: Path) -> None:
        write_json({"version": VERSION, **for_json(self)}, folder / self.file, indent=1)

    @classmethod
    def load(cls, folder: Path, *, damaged_ok: bool = False) -> Self | None:
        """The file in `folder`. None if there is none or, with `damaged_ok`, if it is damaged."""
        path = folder / cls.file
        try:
            stored = json.loads(path.read_bytes())
            if stored.get("version", cls.default_version) <= VERSION:
                return _adapter(cls).validate_python(stored)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, AttributeError, TypeError) as error:
            if damaged_ok:
                return None
            raise InputError(
                f"{path} is damaged, or is from another program. {cls.remedy}"
            ) from error
        raise NewerFormat(f"{path} was written by a later napari-brainseg. Upgrade it.")


class Busy(InputError):
    """Another batch or review is writing to the folder."""


@contextmanager
def locked(output: Path, *, timeout: float = 0) -> Iterator[None]:
    """Lock the folder within `timeout` seconds, or raise `Busy`. A killed process frees it."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(output / LOCK, timeout=timeout))
        except Timeout:
            raise Busy(
                f"Another batch or review is writing to {output}. "
                "Wait for it to end, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"{output / LOCK} could not be locked: {error.strerror}. Check its permissions."
            ) from error
        yield


def check_writable(output: Path) -> None:
    """Refuse a place where no folder can be written."""
    nearest = next(each for each in (output, *output.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that may be written. Choose another output.")

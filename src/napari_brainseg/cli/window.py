"""Opening napari, after checking that there is a display."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from napari_brainseg.cli.flags import PATH
from napari_brainseg.core.errors import InputError

_WITHOUT = "Without a window, `brainseg segment --picture FILE.png` draws the outline."
_PROBE = "from qtpy.QtWidgets import QApplication; QApplication([])"


def check_window() -> None:
    """Raise `InputError` if no window can be opened, since Qt would abort the process."""
    try:
        import qtpy  # noqa: F401
    except ImportError as error:
        raise InputError(
            f"The window needs a Qt binding ({error}). "
            f'Add one with: pip install "napari-brainseg[all]". {_WITHOUT}'
        ) from error
    if sys.platform != "linux":
        return
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise InputError(f"There is no display. Use a desktop, or connect with ssh -X. {_WITHOUT}")
    # Qt aborts the process if the display does not answer or a system library is missing.
    probe = subprocess.run(
        [sys.executable, "-P", "-c", _PROBE], capture_output=True, errors="replace", check=False
    )
    if probe.returncode:
        said = " ".join(probe.stderr.splitlines()[:2])
        raise InputError(f"Qt cannot open the display. It says: {said} {_WITHOUT}")


def show(paths: tuple[Path, ...] = (), **shown: Any) -> None:
    """Open napari, after `check_window`, and return when it is closed."""
    from napari_brainseg.plugin import launch

    launch.view(paths, **shown)


@click.command()
@click.argument("files", type=PATH, nargs=-1, metavar="[FILE]...")
def view(files: tuple[Path, ...]) -> None:
    """Open napari with the widgets docked.

    No file opens the sample. The output folder of a batch opens its cases one by one, to check
    and correct.
    """
    from napari_brainseg.cohort.cases import INDEX

    if missing := [file for file in files if not file.exists()]:
        raise InputError(f"{missing[0]} does not exist. Check the path.")
    check_window()
    cohorts = [file for file in files if (file / INDEX).is_file()][:1]
    show(tuple(file for file in files if file not in cohorts), cohort=next(iter(cohorts), None))

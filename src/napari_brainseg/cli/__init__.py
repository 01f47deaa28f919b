"""The ``brainseg`` command.

Its modules import nothing numerical until a command runs, so that ``--help`` answers at once.
"""

import atexit
import gc
import importlib
import io
import os
import signal
import sys
from typing import Any

import click

from napari_brainseg import __version__
from napari_brainseg.cli import cohorts, reporting, running, scoring, standard_space, window
from napari_brainseg.core.errors import InputError

_INTERRUPTED = 128 + signal.SIGINT
# The commands that work on one scan and exit.
_SHORT_COMMANDS = {
    "segment", "refine", "cluster", "brain-mask", "preprocess", "evaluate", "measure", "report",
}  # fmt: skip


class _InputFailure(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly on this one.
        except (InputError, OSError) as error:
            raise _InputFailure(str(error)) from error
        except MemoryError as error:
            raise _InputFailure(
                "There is not enough memory. Free some, or resample the scan."
            ) from error
        except KeyboardInterrupt:
            click.echo("Interrupted. No file was left half written.", err=True)
            ctx.exit(_INTERRUPTED)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        window.view,
        running.segment,
        running.refine,
        running.cluster,
        running.brain_mask,
        running.preprocess,
        standard_space.to_template,
        scoring.evaluate,
        scoring.measure,
        scoring.radiomics,
        reporting.report,
        reporting.follow,
        scoring.compare,
        scoring.sweep,
        scoring.experiment,
        cohorts.batch,
        standard_space.lesion_map,
        cohorts.teach,
        cohorts.export,
        cohorts.sample,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Try: brainseg segment --sample --show",
)
@click.version_option(__version__)
def brainseg() -> None:
    """Outline tumours, tissues and lesions in brain MRI. For research, not diagnosis."""


def _tune_for_a_short_run() -> None:
    """Leave out what only a long-lived process needs, which takes a fifth of a short one's time."""
    gc.disable()
    atexit.register(gc.freeze)  # Python would otherwise search every module for garbage on exit.
    # The core holds BLAS to one thread anyway, and idle ones spin after they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # nibabel imports pydicom, in 0.15 s, to parse a kind of NIfTI extension that we never read.
    if "pydicom" not in sys.modules:
        sys.modules["pydicom"] = None  # type: ignore[assignment]  # Its import now fails.
        importlib.import_module("nibabel")
        del sys.modules["pydicom"]


def main() -> None:
    """Run the command line, and exit."""
    # A job scheduler's stop then tidies up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may fit no encoding.
    if _SHORT_COMMANDS.intersection(sys.argv[1:2]) and "--show" not in sys.argv:
        _tune_for_a_short_run()
    brainseg(prog_name="brainseg")

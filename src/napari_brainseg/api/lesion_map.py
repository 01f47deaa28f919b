"""A cohort's lesions in the template."""

from os import PathLike
from typing import Annotated, Any

from napari_brainseg.api.preparation import seed_of
from napari_brainseg.cohort.batch.records import Index
from napari_brainseg.cohort.layouts.search import absolute
from napari_brainseg.cohort.maps.result import LesionMap
from napari_brainseg.cohort.maps.run import run_map
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.core.options import Option, options_of


def lesion_map(
    results: str | PathLike[str],
    by: str | None = None,
    *,
    region: str | None = None,
    visit: str | None = None,
    permutations: Annotated[
        int, Option("How often the subjects are shuffled.", least=100, most=100_000)
    ] = 1000,
    rng: Any = 0,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> LesionMap:
    """Give each voxel of the template its share of the subjects that have a lesion there.

    Each case's labels go through `to_template` on Dask, and are kept, so a second call does only
    those that are new or were corrected. The map's picture joins the cohort's report.

    Parameters
    ----------
    results : path
        The output folder of `batch`. Rejected cases are left out.
    by : str, optional
        A column of ``cases.csv`` with groups or a score. Each voxel is then tested, by
        chi-squared or by Wilcoxon's rank-sum test, and corrected by permutation.
    region : str, optional
        Such as ``core`` or ``enhancing``. By default all that is labelled, but for a cavity.
    visit : str, optional
        The visit that stands for each subject. By default their first.
    permutations : int
    rng : int or Generator
    workers, scheduler, progress
        As in `batch`.

    Returns
    -------
    LesionMap
        With ``save``, ``add_to`` and ``picture``. A case that fails raises nothing, and is named
        in its ``cases``.

    Examples
    --------
    >>> from pathlib import Path
    >>> Path("patients/p01").mkdir(parents=True)
    >>> bs.sample(spacing=4).scan.to_nibabel("flair").to_filename("patients/p01/flair.nii.gz")
    >>> table = bs.batch("patients", "out")
    >>> float(bs.lesion_map("out").share.max())
    1.0
    """
    shuffling = {"permutations": options_of(lesion_map)["permutations"].check(permutations)}
    shuffling["rng"] = seed_of(rng)
    runner, folder = CohortRunner(workers, scheduler, progress), absolute(results)
    Index.required(folder)  # before the folder is created or locked
    with runner.working_in(folder):
        named = None if visit is None else str(visit)
        return run_map(folder, runner, by, region, named, **shuffling)

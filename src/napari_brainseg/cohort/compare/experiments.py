"""The papers' experiments, each a comparison with the claims that it tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

import pandas as pd

from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.claims import RULES, TRUE_K, Claim, verdicts_on
from napari_brainseg.cohort.compare.outputs import Findings
from napari_brainseg.cohort.compare.plan import plan_comparison
from napari_brainseg.cohort.compare.run import run_plan
from napari_brainseg.cohort.compare.statistics import DETECTION
from napari_brainseg.cohort.compare.table import ComparisonTable
from napari_brainseg.cohort.runner import CohortRunner
from napari_brainseg.core.errors import InputError
from napari_brainseg.core.head import Kind
from napari_brainseg.render.comparison_plots import Plot, against_k

DEFAULT_FORM = " (default)"
_FORMS = (
    "Claims are judged on the published forms. An entry marked (default) is the same method with "
    "our own steps added. Every other p in this report belongs to another family: all pairs of "
    "entries."
)
_BESIDE = (
    "The papers' entries share one brain mask. The entry tumour is the default pipeline, which was "
    "fitted to public scans, and scores too well on any of those."
)

Entries = dict[str, tuple[str, dict[str, Any]]]


@dataclass(frozen=True)
class Experiment:
    """A paper's entries by their titles, and its claims.

    Attributes
    ----------
    kind : str
        What the truths must show.
    within : str, optional
        As in `compare`.
    swept : str
        The method whose entries, titled ``<swept>, k=<k>``, make a curve.
    classes : int, optional
        The true number of clusters.
    """

    title: str
    kind: Kind
    within: str | None
    entries: Entries
    claims: Sequence[Claim]
    notes: Sequence[str] = ()
    swept: str = ""
    classes: int | None = None


def _of_pipeline(
    title: str,
    pipeline: str,
    options: Mapping[str, dict[str, Any]],
    claims: Sequence[Claim],
    notes: Sequence[str] = (),
    swept: str = "",
) -> Experiment:
    """Each entry as published, those that a claim names in the default form too, and `tumour`."""
    named = {side for claim in claims for side in (claim.entry, claim.rival)}
    entries = {name: (pipeline, own | {"as_published": True}) for name, own in options.items()}
    entries |= {name + DEFAULT_FORM: (pipeline, options[name]) for name in options if name in named}
    entries["tumour"] = "tumour", {}
    return Experiment(title, "tumour", None, entries, claims, [*notes, _BESIDE], swept)


def _of_saha(title: str, kind: Kind, k: int) -> Experiment:
    """As published, the three searches find the number of clusters. FCM and EM are given `k`."""
    # MCMOClust's examples only choose among the solutions that it has found without them.
    searches: dict[str, dict[str, Any]] = {"semi-mrimoo": {}, "mcmoclust": {"reveal": 0.1}}
    entries: Entries = {
        name: (name, own | {"as_published": True}) for name, own in searches.items()
    }
    entries["fuzzy-vgaps"] = "fuzzy-vgaps", {"n_clusters": "auto"}
    entries |= {name: (name, {"n_clusters": k}) for name in ("fcm", "em")}
    rivals = list(entries)[1:]
    for name, own in [*searches.items(), ("fuzzy-vgaps", {})]:
        entries[name + DEFAULT_FORM] = name, own | {"n_clusters": k}
    claims = [Claim("semi-mrimoo", rival, "dice", "overlap") for rival in rivals]
    notes = [f"FCM, EM and the default forms are given k={k}."]
    if kind == "lesions":  # Such a truth says nothing of the other classes, or of their number.
        return Experiment(title, kind, "brain", entries, claims, notes)
    claims += [Claim("semi-mrimoo", rival, "minkowski", "partitions") for rival in rivals]
    notes += [
        "The paper says that it finds k, which is taken to mean in half of the cases or more."
    ]
    claims += [Claim("semi-mrimoo", 0.5, TRUE_K)]
    return Experiment(title, kind, "truth", entries, claims, notes, classes=k)


_KUMAR_BASELINES = ("fcm", "fkm", "som-fkm")
_KUMAR_FAMILIES = {"outlines": None, "accuracy": "overall_accuracy", "PSNR": "psnr_db"}
_RAO_ENGINES = [("adaptive-kmeans", None), ("fcm", 5), *(("kmeans", k) for k in range(2, 11))]

EXPERIMENTS = {
    "saha": _of_saha("Saha's experiment on normal brains", "tissue", 3),
    "saha-ms": _of_saha("Saha's experiment on brains with lesions", "taught", 4),
    "saha-lesions": _of_saha("Saha's experiment, scored on lesions alone", "lesions", 4),
    "rao": _of_pipeline(
        "Rao's experiment",
        "cluster-contour",
        {
            f"{name}, k={k}" if k else name: {"method": name, "n_clusters": k}
            for name, k in _RAO_ENGINES
        },
        [
            Claim("adaptive-kmeans", "fcm, k=5", family="engines"),
            Claim("adaptive-kmeans", "kmeans, k=5", family="engines"),
            Claim("fcm, k=5", "kmeans, k=5", family="engines"),
            Claim("kmeans, k=5", "kmeans, k=2", family="values of k"),
            Claim("kmeans, k=5", "kmeans, k=8", family="values of k"),
            Claim("kmeans, k=5", 0.7, DETECTION),
            Claim("adaptive-kmeans", 13 / 15, DETECTION),
        ],
        [
            "The paper prints an accuracy of 88.67%, but its own counts are 13 right of 15, "
            "which is 86.67%."
        ],
        swept="kmeans",
    ),
    "kumar": _of_pipeline(
        "Kumar's experiment",
        "amsom-texture",
        {name: {"method": name} for name in ("amsom-fkm", *_KUMAR_BASELINES)},
        [
            *(
                Claim("amsom-fkm", rival, metric, family)
                for family, metric in _KUMAR_FAMILIES.items()
                for rival in _KUMAR_BASELINES
            ),
            Claim("amsom-fkm", 0.8911, "overall_accuracy"),
            Claim("amsom-fkm", 0.968, "jaccard"),
            Claim("amsom-fkm", 68.16, "psnr_db"),
        ],
        [
            "The paper defines neither its similarity nor its accuracy. The Jaccard index stands "
            "for the first, and the share of pixels that are right for the second. Tumours are "
            "small, so even an empty outline has a high accuracy."
        ],
    ),
    "simaiya": _of_pipeline(
        "Simaiya's experiment",
        "hkmfsrt",
        {"hybrid": {}, "kmeans": {"baseline": True}},
        [Claim("hybrid", "kmeans", family="baseline"), Claim("hybrid", 1347 / 1521, DETECTION)],
        [
            "The paper prints an accuracy of 88.9%, but its own counts are 1,347 right of 1,521, "
            "which is 88.56%."
        ],
    ),
    "survey": _of_pipeline(
        "The survey's experiment",
        "gradient-growing",
        {"growing": {}, "kmeans": {"baseline": True}},
        [Claim("growing", "kmeans", family="baseline")],
    ),
}


def run_experiment(
    name: str,
    cases: str | PathLike[str],
    report: str | PathLike[str] | None = None,
    *,
    tumour: bool = True,
    seeds: int = 1,
    overwrite: bool = False,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
    **options: Any,
) -> tuple[ComparisonTable, Findings]:
    """Repeat one of the `EXPERIMENTS` on a cohort, with the `tumour` pipeline beside it or not.

    The other arguments are those of `compare`.
    """
    if name not in EXPERIMENTS:
        raise InputError(f"There is no experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
    experiment = EXPERIMENTS[name]
    choices = [
        (each, own | {"name": title})
        for title, (each, own) in experiment.entries.items()
        if tumour or each != "tumour"
    ]
    plan = plan_comparison(
        cases, choices, kind=experiment.kind, within=experiment.within, seeds=seeds, **options
    )
    if not plan.cases[0].truth and plan.cases[0].expected is None:
        raise InputError(
            f"No case in {cases} has a truth, or lies in a folder named yes or no. "
            "An experiment needs one or the other."
        )
    # The skull is removed once for all of a paper's entries. `tumour` also looks beside the brain.
    entries = [replace(each, needs_brain_mask=each.title != "tumour") for each in plan.entries]
    findings_from = partial(findings_of, experiment)
    comparison = run_plan(
        replace(plan, entries=entries),
        report,
        CohortRunner(workers, scheduler, progress),
        overwrite=overwrite,
        findings_from=findings_from,
    )
    return comparison, findings_from(comparison)


def findings_of(experiment: Experiment, comparison: ComparisonTable) -> Findings:
    """The verdict on each claim, and any curve."""
    plots = {"sweep": _curve(experiment.swept, comparison)} if experiment.swept else {}
    runs = comparison.runs
    if experiment.classes:
        runs = runs.assign(**{TRUE_K: runs["clusters"].eq(experiment.classes).astype(float)})
    claims = verdicts_on(experiment.claims, runs, comparison.metric)
    return Findings(experiment.title, claims, [RULES, _FORMS, *experiment.notes], plots)


def _curve(swept: str, comparison: ComparisonTable) -> Plot:
    metric, table = comparison.metric, comparison.set_index("method")
    k = pd.to_numeric(table.index.str.extract(rf"^{swept}, k=(\d+)", expand=False))
    default = table.index.str.endswith(DEFAULT_FORM)
    scores = table[[metric, f"{metric}_low", f"{metric}_high"]].set_axis(k)
    curves = {
        f"{swept}, as published": scores[k.notna() & ~default],
        f"{swept}, default form": scores[k.notna() & default],
    }
    levels = table.loc[k.isna() & ~default, metric].to_dict()
    return Plot(
        partial(against_k, curves, levels, statistics.metric_named(metric).title), (6.4, 3.4)
    )

"""The cohort's page: distributions, and a picture of each case."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from napari_brainseg.cohort.batch.case_table import case_table_name
from napari_brainseg.cohort.batch.in_template import MapPictures
from napari_brainseg.cohort.batch.outcomes import GROUPS, Outcome
from napari_brainseg.cohort.batch.records import THUMBNAIL, Index, ReviewState
from napari_brainseg.cohort.cases import LESIONS, METRICS, RADIOMICS
from napari_brainseg.core.evaluate.overlap import image_level
from napari_brainseg.render.colours import SEVERAL, label_colours
from napari_brainseg.render.origin import cautions_in
from napari_brainseg.render.page import environment, write_page

MEASURES: dict[str, str] = {
    "volume_ml": "Volume (mL)",
    "area_mm2": "Area (mm²)",
    "volume_px": "Volume (voxels)",
    "area_px": "Area (pixels)",
    "dice": "Dice",
    "hd95_mm": "HD95 (mm)",
    "hd95_px": "HD95 (px)",
}
_MOST_REGIONS_DRAWN, _MOST_LEGENDS = 5, 4


def confusion(frame: pd.DataFrame) -> dict[str, float] | None:
    """The counts and scores over the finished cases of ``yes`` and ``no`` folders, if any."""
    if "expected" not in frame:
        return None
    cases = frame[["case", "expected", "found"]].drop_duplicates("case").dropna()
    return image_level(cases["found"] == "yes", cases["expected"] == "yes")


def write_batch_report(
    index: Index,
    outcomes: Sequence[Outcome],
    frame: pd.DataFrame,
    lesions: pd.DataFrame | None,
    path: Path,
    *,
    overwrite: bool,
) -> None:
    """Write the page. Its pictures are the files in the cases' folders, loaded as they are seen."""
    counts = Counter(outcome.group for outcome in outcomes)
    reviews = Counter(outcome.review for outcome in outcomes)
    drawn = [outcome for outcome in outcomes if outcome.summary]
    legends = {(each.kind, tuple(each.names.items())) for each in drawn}
    cautions = cautions_in(frame)
    frame = frame.filter(["case", "region", "label", "expected", "found", *MEASURES])
    distributions = list(_distributions(frame))
    write_page(
        path,
        environment("napari_brainseg.cohort.batch").get_template("cohort.html"),
        overwrite=overwrite,
        name=index.title,
        counts={group: counts[group] for group in GROUPS if counts[group]},
        reviews={state: reviews[state] for state in get_args(ReviewState) if reviews[state]},
        outcomes=sorted(outcomes, key=lambda outcome: outcome.report_order),
        confusion=confusion(frame),
        summary=pd.DataFrame([_summary(*each) for each in distributions]),
        plots=dict(_plots(_coloured(distributions, frame, {each.kind for each in drawn}))),
        lesions=None if lesions is None else _places(lesions),
        lesion_table=LESIONS,
        maps=MapPictures.for_report(index, outcomes, path.parent),
        undescribed=sum(outcome.lesions is None for outcome in outcomes),
        legends=[
            (dict(names), label_colours(kind, dict(names)))
            for kind, names in sorted(legends)[:_MOST_LEGENDS]
        ],
        cautions=cautions,
        has_truth="dice" in frame,
        left_out=index.left_out,
        unclaimed=index.unclaimed,
        edited=index.edited,
        has_confidence=any(outcome.confidence is not None for outcome in outcomes),
        steps=json.dumps(index.job.steps, indent=1),
        metrics=METRICS,
        case_table=case_table_name(index, path.parent),
        given=index.job.given,
        radiomics=index.job.radiomics,
        radiomics_table=RADIOMICS,
        thumbnail=THUMBNAIL,
    )


Distribution = tuple[str, str, pd.Series]


def _distributions(frame: pd.DataFrame) -> Iterator[Distribution]:
    """Each measure's values in each region, with NaN where a scored case leaves it undefined."""
    # One patient's third lesion has nothing to do with another's.
    shared = frame[~frame["region"].str.fullmatch(r"lesion \d+")]
    for column, title in MEASURES.items():
        if column not in shared:
            continue
        counted = shared[column].notna()
        if column.startswith("hd95"):
            in_mm = shared.filter(["volume_ml", "area_mm2"]).notna().any(axis=1)
            counted = shared["dice"].notna() & (in_mm == column.endswith("mm"))
        seen: list[pd.Series] = []
        for region, rows in shared[counted].groupby("region", sort=False):
            values = rows.set_index("case")[column].astype(float)
            # The region "whole" repeats the foreground.
            if not (seen and values.equals(seen[0]) and region == "whole"):
                yield title, str(region), values
            seen.append(values)


def _summary(title: str, region: str, values: pd.Series) -> dict[str, Any]:
    row = {"measure": title, "region": region, "cases": len(values)}
    statistics = values.describe().round(9).drop("count").rename({"std": "SD", "50%": "median"})
    return row | {"undefined": int(values.isna().sum()), **statistics.to_dict()}


def _places(lesions: pd.DataFrame) -> pd.DataFrame:
    """How many cases have their largest lesion in each lobe and on each side."""
    largest = lesions[lesions["lesion"] == 1]
    return pd.crosstab(largest["lobe"], largest["side"]).reset_index()


def _coloured(
    distributions: Sequence[Distribution], frame: pd.DataFrame, kinds: set[str | None]
) -> list[tuple[str, str, pd.Series, str]]:
    """Give a region that is the same label in every case that label's colour in the legend."""
    colours = {}
    for region, rows in frame.groupby("region") if "label" in frame and len(kinds) == 1 else ():
        if len(labels := rows["label"].dropna().unique()) == 1:
            (colours[region],) = label_colours(next(iter(kinds)), [int(labels[0])]).values()
    return [(*each, colours.get(each[1], SEVERAL)) for each in distributions]


def _plots(distributions: Sequence[tuple[str, str, pd.Series, str]]) -> Iterator[tuple[str, bytes]]:
    from napari_brainseg.render.plots import as_png, distributions_of

    for title in MEASURES.values():
        regions = {
            region: (values.dropna(), colour)
            for measure, region, values, colour in distributions
            if measure == title and values.notna().any()
        }
        if shown := dict(list(regions.items())[:_MOST_REGIONS_DRAWN]):
            yield (
                title,
                as_png(partial(distributions_of, title, shown), (5, 0.9 + 0.7 * len(shown))),
            )

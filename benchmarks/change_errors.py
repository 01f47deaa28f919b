"""With --data: the errors of `follow`, and how well it tells two patients apart."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from scipy import ndimage as ndi

import napari_brainseg as bs
from benchmarks.following import read_case, rescanned, upright
from benchmarks.harness import Table, main
from napari_brainseg.api.preparation import prepare
from napari_brainseg.core.anatomy.volume import anatomy_of
from napari_brainseg.core.head import CONTRASTS
from napari_brainseg.core.longitudinal.registered import Registered
from napari_brainseg.core.longitudinal.visit import VisitScan
from napari_brainseg.core.ndimage.smoothing import resample
from napari_brainseg.files.scans.labels import labels_on

REGIONS = {"whole": 1, "enhancing": 3}
LEAST_ML, THICK_MM = 1.0, 5.0


def truth_of(case: Path) -> np.ndarray:
    grid = bs.read(case / "truth.nii.gz").grid
    return grid.to_core(labels_on(case / "truth.nii.gz", grid))


def _grown(scan: bs.Scan, truth: np.ndarray, rate: float) -> tuple[bs.Scan, dict[str, float]]:
    """The tumour swollen or shrunk, and each region's ratio of volumes."""
    box = tuple(
        slice(max(s.start - 20, 0), s.stop + 20) for s in ndi.find_objects(np.uint8(truth > 0))[0]
    )
    index, spacing = np.indices(truth[box].shape, np.float32), scan.grid.spacing
    offsets = index - np.reshape(ndi.center_of_mass(truth[box] > 0), (3, 1, 1, 1))
    away = ndi.distance_transform_edt(truth[box] == 0, spacing)
    depth = ndi.distance_transform_edt(scan.images["flair"][box] > 0, spacing)
    ease = ndi.gaussian_filter(np.clip(1 - away / 18, 0, 1) * np.clip(depth / 15, 0, 1), 2)
    source = index - rate * ease * offsets
    images = {name: image.copy() for name, image in scan.images.items()}
    for image in images.values():
        image[box] = ndi.map_coordinates(image[box], source, order=1)
    masks = {name: np.float32(truth[box] >= least) for name, least in REGIONS.items()}
    ratios = {
        name: ndi.map_coordinates(mask, source, order=1).sum() / max(mask.sum(), 1)
        for name, mask in masks.items()
    }
    return replace(scan, images=images), ratios


def _thick(scan: bs.Scan) -> bs.Scan:
    shape = (*scan.grid.shape[:2], round(scan.grid.shape[2] * scan.grid.spacing[2] / THICK_MM))
    images = {name: resample(image, shape) for name, image in scan.images.items()}
    return replace(scan, images=images, grid=scan.grid.resampled(shape))


def simulated(data: Path) -> Table:
    """A second visit is made from each of every third glioma."""
    found, rng = defaultdict(list), np.random.default_rng(0)
    for case in sorted((data / "glioma").iterdir())[1::3]:
        scan, same = upright(read_case(case)), dict.fromkeys(REGIONS, 1.0)
        grown, ratios = _grown(scan, truth_of(case), rng.choice((-1, 1)) * rng.uniform(0.08, 0.2))
        moved = rescanned(scan, rng)[0]
        visits = {
            "Moved": (moved, same),
            "Moved, 5 mm slices": (_thick(moved), same),
            "Moved, grown or shrunk": (rescanned(grown, rng)[0], ratios),
        }
        for name, (later, true) in visits.items():
            totals = bs.follow(scan, later).table.query("lesion == 'all'")
            apart = [bs.segment(each) for each in (scan, later)]
            for region, least in REGIONS.items():
                first, row = totals[totals["region"] == region].to_dict("records")
                if first["volume_ml"] >= LEAST_ML:
                    then, now = (np.sum(x.labels >= least) * np.prod(x.grid.spacing) for x in apart)
                    row["together"] = abs(row["change_percent"] - 100 * (true[region] - 1))
                    row["apart"] = 100 * abs(now / then - true[region])
                    row["still"] = true is same
                    found[name, region].append(row)
    return Table("Error in the change of volume, in percentage points", list(_summaries(found)))


def _summaries(found: dict[tuple[str, str], list[dict]]) -> Iterator[dict]:
    for (name, region), rows in found.items():
        products = [row for row in rows if row["still"] and row["product_error_percent"] > 0]
        errors = [abs(row["product_percent"]) for row in products]
        within = sum(
            abs(row["product_percent"]) <= row["product_error_percent"] for row in products
        )
        yield {
            "Second visit": name,
            "Region": region,
            "Each by itself": float(np.mean([row["apart"] for row in rows])),
            "follow": float(np.mean([row["together"] for row in rows])),
            "Largest": float(max(row["together"] for row in rows)),
            "Stated": float(np.mean([row["error_percent"] for row in rows])),
            "Within it": f"{sum(r['together'] <= r['error_percent'] for r in rows)} of {len(rows)}",
            "Product": float(np.mean(errors)) if errors else "",
            "Product within": f"{within} of {len(errors)}" if errors else "",
        }


def _visits_of(case: Path) -> list[bs.Scan]:
    return [read_case(case / visit) for visit in ("before", "after")]


def treated(data: Path) -> Table:
    """What the enhancement encloses counts too, as it does in the pipeline's labels."""
    rows = []
    for case in sorted((data / "treated").iterdir()):
        scans = _visits_of(case)
        change, apart = bs.follow(*scans), [bs.segment(scan).labels > 0 for scan in scans]
        truths = [
            ndi.binary_fill_holes(truth_of(case / visit) > 0, np.ones((3, 3, 1)))
            for visit in ("before", "after")
        ]
        carried = bs.follow(*scans, labels=scans[0].grid.from_core(truths[0]))
        ours, given = (each.table.iloc[1] for each in (change, carried))
        rows.append(
            {
                "Patient": case.name,
                "True mL": float(truths[0].sum() * np.prod(scans[0].grid.spacing) / 1000),
                "Truth": float(100 * (truths[1].sum() / truths[0].sum() - 1)),
                "Each by itself": float(100 * (apart[1].sum() / apart[0].sum() - 1)),
                "follow": f"{ours['change_percent']:.0f} ± {ours['error_percent']:.0f}",
                "From the first truth": f"{given['change_percent']:.0f}",
                "Doubted": "yes" if change.doubts else "no",
            }
        )
    return Table("Change in treated glioblastoma, per cent", rows)


def _visit(scan: bs.Scan, contrast: str | None = None) -> VisitScan:
    head = prepare(scan).head
    anatomy, name = anatomy_of(head), contrast or head.contrast
    return VisitScan(
        {name: head.images[name]}, scan.grid.core_affine, anatomy.brain, anatomy.to_template
    )


def patients(data: Path) -> Table:
    pairs = [_visits_of(case) for name in ("treated", "change") for case in (data / name).iterdir()]
    revisited = sorted(([*map(_visit, pair)] for pair in pairs), key=lambda x: [*x[0].images])
    folders = [*sorted((data / "normal").iterdir()), *sorted((data / "glioma").iterdir())[::4]]
    people = [
        [_visit(bs.read(**{name: path})) for name in CONTRASTS for path in case.glob(f"{name}.*")]
        for case in folders
    ]
    same = [*revisited, *(pair for person in people for pair in combinations(person, 2))]
    everyone = [*revisited, *people]
    other = [
        (first[0], second[-1])
        for first, second in combinations(everyone, 2)
        if first[0].images.keys() == second[-1].images.keys()
    ]
    other += [(x[-1], y[0]) for x, y in pairwise(everyone) if [*x[-1].images] != [*y[0].images]]
    found = defaultdict(list)
    for who, chosen in {"One patient": same, "Two patients": other}.items():
        for pair in chosen:
            both = Registered.of(*pair, masses=True)
            found[who, bool(both.space.contrasts)].append((both.similarity, both.one_patient))
    rows = [
        {
            "Visits of": who,
            "Contrast": "the same" if shared else "another",
            "Pairs": len(each),
            "Least similarity": min(each)[0],
            "Most": max(each)[0],
            "Refused": sum(not passed for _, passed in each),
        }
        for (who, shared), each in found.items()
    ]
    return Table("Telling patients apart", rows)


def tables(data: Path | None) -> Iterator[Table]:
    if data is not None:
        for measure in (patients, treated, simulated):
            yield measure(data)


if __name__ == "__main__":
    main(tables)

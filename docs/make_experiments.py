"""Run the experiments of docs/experiments.md, and write that page's tables and figure.

python docs/make_experiments.py DATA WORK [NAME ...]

DATA is the folder of real scans that docs/models.md describes. WORK gets the cohorts and the
reports, and a second call resumes there. A NAME is an experiment's, or "tumour" to score only the
default pipeline again. A table whose results are not all in WORK stays as it is.
"""

import re
import shutil
import sys
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import nibabel as nib
import numpy as np
import pandas as pd
from PIL import Image

import napari_brainseg as bs
from napari_brainseg.cohort.compare import statistics
from napari_brainseg.cohort.compare.claims import NOT_TESTED
from napari_brainseg.cohort.compare.experiments import DEFAULT_FORM, EXPERIMENTS, run_experiment
from napari_brainseg.core.phantom.head import generate_head
from napari_brainseg.render.plots import as_png

PAGE = Path(__file__).with_name("experiments.md")
TUMOURS = ("flair", "t1ce", "yes-no")
RUNS = {
    "rao": TUMOURS,
    "kumar": TUMOURS,
    "simaiya": TUMOURS,
    "survey": TUMOURS,
    "saha": ("brainweb",),
    "saha-ms": ("generated-ms", "real-ms"),
    "saha-lesions": ("lesions",),
}
PROPOSED = {
    "rao": "adaptive-kmeans",
    "kumar": "amsom-fkm",
    "simaiya": "hybrid",
    "survey": "growing",
}
TITLES = {
    "flair": "FLAIR",
    "t1ce": "T1ce",
    "yes-no": "Yes or no",
    "brainweb": "BrainWeb",
    "generated-ms": "Generated MS",
    "real-ms": "Real MS",
    "lesions": "Lesions",
}
SAHA = [(name, cohort) for name in RUNS if name not in PROPOSED for cohort in RUNS[name]]
GENERATED_HEADS, LESION = 10, 4
REAL_MS = {"msseg": "normal/ms_msseg16/*.nii.gz", "ljubljana": "skull/ljubljana_04_*/*.nii.gz"}


def is_unseen(patient: str) -> bool:
    """Whether it is in the fifth that training/slices holds out from the `tumour` network."""
    return zlib.crc32(patient.encode()) % 5 == 0


def voxels(path: Path) -> np.ndarray:
    return np.asarray(nib.as_closest_canonical(nib.load(path)).dataobj).squeeze()


def save_slice(folder: Path, by: np.ndarray, truth: np.ndarray, **images: np.ndarray) -> None:
    """The axial slice with most of `by`, as 8-bit pictures."""
    folder.mkdir(parents=True)
    index = by.sum(axis=(0, 1)).argmax()
    planes = {name: image[..., index].astype(float).clip(0) for name, image in images.items()}
    planes = {name: 255 * plane / plane.max() for name, plane in planes.items()}
    for name, plane in (planes | {"truth": truth[..., index] * 1}).items():
        Image.fromarray(np.rot90(plane).round().astype(np.uint8)).save(folder / f"{name}.png")


def largest_slices(source: str, data: Path, folder: Path) -> None:
    for case in sorted((data / source).iterdir()):
        truth = voxels(case / "truth.nii.gz") > 0
        save_slice(folder / case.name, truth, truth, image=voxels(case / "flair.nii.gz"))


def t1ce(data: Path, folder: Path) -> None:
    """Each unseen patient's slice with the most tumour, as a picture of no stated contrast."""
    slices = data / "slice"
    for patient in filter(is_unseen, {case.name.partition("_")[0] for case in slices.iterdir()}):
        own = sorted(slices.glob(f"{patient}_*"))
        case = max(own, key=lambda each: np.count_nonzero(Image.open(each / "truth.png")))
        (folder / patient).mkdir(parents=True)
        shutil.copyfile(case / "t1ce.png", folder / patient / "image.png")
        shutil.copyfile(case / "truth.png", folder / patient / "truth.png")


def yes_no(data: Path, folder: Path) -> None:
    for image in sorted(data.glob("detect/*/image.*")):
        answer, number = image.parent.name.split("_")
        (folder / answer).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(image, folder / answer / f"{number}{image.suffix}")


def brainweb(data: Path, folder: Path) -> None:
    (folder / "slice").mkdir(parents=True)
    for name in ("t1", "pd", "truth"):
        shutil.copyfile(data / f"brainweb/slice_{name}.png", folder / f"slice/{name}.png")


def generated_ms(_: Path, folder: Path) -> None:
    """Heads with the paper's contrasts, noise and bias."""
    like_the_paper = {"contrasts": ("t1", "t2", "pd"), "noise": 0.03, "bias": 0.2, "tumours": ()}
    for seed in range(GENERATED_HEADS):
        head = generate_head(spacing=(1, 1, 1.5), lesions=20, rng=seed, **like_the_paper)
        truth = np.where(head.lesions, LESION, head.tissue)
        save_slice(folder / f"head{seed}", head.lesions > 0, truth, **head.images)


def real_ms(data: Path, folder: Path) -> None:
    """Nobody has labelled these heads, so the `tissue` and `lesions` pipelines do."""
    for name, pattern in REAL_MS.items():
        files = {path.name.partition(".")[0]: path for path in sorted(data.glob(pattern))}
        scan = bs.read(
            **{contrast: path for contrast, path in files.items() if contrast != "truth"}
        )
        lesions = scan.grid.to_core(bs.segment(scan, "lesions").labels > 0)
        truth = np.where(lesions, LESION, scan.grid.to_core(bs.segment(scan, "tissue").labels))
        images = {contrast: scan.grid.to_core(image) for contrast, image in scan.images.items()}
        save_slice(folder / name, lesions, truth, **images)


COHORTS = {
    "flair": partial(largest_slices, "head"),
    "t1ce": t1ce,
    "yes-no": yes_no,
    "brainweb": brainweb,
    "generated-ms": generated_ms,
    "real-ms": real_ms,
    "lesions": partial(largest_slices, "lesions"),
}


def laid_out(cohort: str, data: Path, work: Path) -> Path:
    if not (work / cohort).exists():
        # An interrupted call must not leave a part of a cohort under its name.
        with TemporaryDirectory(dir=work) as staging:
            COHORTS[cohort](data, staged := Path(staging, cohort))
            staged.rename(work / cohort)
    return work / cohort


def experiment(name: str, data: Path, work: Path) -> None:
    for cohort in RUNS[name]:
        cases, report = laid_out(cohort, data, work), work / f"{name}-{cohort}.html"
        _, findings = run_experiment(name, cases, report, tumour=False, overwrite=True)
        if (name, cohort) == ("rao", "flair"):
            (PAGE.parent / "images/rao.png").write_bytes(as_png(*findings.plots["sweep"]))


def results(work: Path, name: str, cohort: str, table: str) -> pd.DataFrame:
    return pd.read_csv(work / f"{name}-{cohort}_files/{table}.csv")


def unseen_score(runs: pd.DataFrame, entry: str, cohort: str) -> str:
    """The mean and its interval, over the cases that the `tumour` network was not fitted to."""
    if cohort == "yes-no":
        scores = statistics.subject_scores(runs, statistics.DETECTION)[entry]
    else:
        scores = statistics.subject_scores(runs[runs["case"].map(is_unseen)], "dice")[entry]
    low, high = statistics.interval(scores.to_numpy(float), (0, 1))
    return f"{scores.mean():.2f} ({low:.2f}–{high:.2f})"


def tumour_row(data: Path, work: Path) -> str:
    """It is never resumed, since the network may have been refitted."""
    cells = ["`tumour`"]
    for cohort in TUMOURS:
        with TemporaryDirectory(dir=work) as folder:
            for case in laid_out(cohort, data, work).iterdir():
                if cohort == "yes-no" or is_unseen(case.name):
                    shutil.copytree(case, Path(folder, case.name))
            runs = bs.compare(folder, methods=["tumour"], kind="tumour", seeds=1).runs
        cells.append(unseen_score(runs, "tumour", cohort))
    return line_of(cells)


def pipelines_table(work: Path) -> pd.DataFrame:
    rows = {}
    for name, entry in PROPOSED.items():
        runs = {cohort: results(work, name, cohort, "runs") for cohort in TUMOURS}
        pipeline, _ = EXPERIMENTS[name].entries[entry]
        for form, said in {"": "published", DEFAULT_FORM: "default"}.items():
            scores = {each: unseen_score(runs[each], entry + form, each) for each in TUMOURS}
            rows[f"`{pipeline}`, {said}"] = scores
    return pd.DataFrame(rows).T.reset_index(names="Pipeline")


def claims_table(work: Path, runs: list[tuple[str, str]]) -> pd.DataFrame:
    """Each claim's verdict and value on each cohort."""
    columns = {}
    for name, cohort in runs:
        cells = columns[cohort] = {}
        for row in results(work, name, cohort, "claims").fillna({"family": ""}).itertuples():
            family = row.family.partition(" (")[0] or row.measure
            value = f"{row.value:{'+' if row.family else ''}.{1 if 'PSNR' in family else 3}f}"
            cells[row.claim, family] = (
                "" if row.verdict == NOT_TESTED else f"{row.verdict}, {value}"
            )
    keys = dict.fromkeys(key for cells in columns.values() for key in cells)
    rows = [[*key, *(cells.get(key, "") for cells in columns.values())] for key in keys]
    return pd.DataFrame(rows, columns=["Claim", "Family or measure", *columns])


def saha_table(work: Path) -> pd.DataFrame:
    columns = {
        cohort: results(work, name, cohort, "summary")
        .set_index("method")
        .apply(lambda row: f"{row['dice']:.2f} ({row['clusters']:.1f})", axis=1)
        for name, cohort in SAHA
    }
    return pd.DataFrame(columns).reindex(EXPERIMENTS["saha"].entries).reset_index(names="Method")


def line_of(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def with_table(page: str, name: str, table: pd.DataFrame) -> str:
    """Replace the table below the comment of this name, but for any row of `tumour`."""
    lines = [line_of([TITLES.get(each, each) for each in table]), "|---" * table.shape[1] + "|\n"]
    lines += map(line_of, table.to_numpy().tolist())
    old = rf"(?<=<!-- {name} -->\n\n)(\|(?! `tumour`).*\n)+"
    return re.sub(old, lambda _: "".join(lines), page)


def write_tables(work: Path) -> None:
    testable = [each for each in SAHA if each[1] not in ("brainweb", "real-ms")]
    claims = {name: [(name, cohort) for cohort in TUMOURS] for name in PROPOSED}
    claims["kumar"].pop()  # That paper scores pixels, not pictures.
    claims["survey"].pop()
    tables = {"pipelines": pipelines_table, "saha scores": saha_table}
    for name, runs in (claims | {"saha": testable}).items():
        tables[name] = partial(claims_table, runs=runs)
    for name, make in tables.items():
        with suppress(FileNotFoundError):
            PAGE.write_text(with_table(PAGE.read_text("utf-8"), name, make(work)), "utf-8")


if __name__ == "__main__":
    data, work = map(Path, sys.argv[1:3])
    work.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[3:] or [*RUNS, "tumour"]:
        if name == "tumour":
            row = tumour_row(data, work)
            PAGE.write_text(re.sub(r"(?m)^\| `tumour` .*\n", row, PAGE.read_text("utf-8")), "utf-8")
        else:
            experiment(name, data, work)
    write_tables(work)

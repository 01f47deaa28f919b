"""One entry against the rest, groups of cases, and the LaTeX."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import InProcess, save
from scipy.stats import wilcoxon

import napari_brainseg as bs
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.cases import Case
from napari_brainseg.cohort.compare import latex, statistics
from napari_brainseg.cohort.compare.groups import groups_of

HOSTILE = r"[σ=2] é 50%_&#\input{x}^~|<--"
SITES = ["R&D_1%"] * 4 + ["Köln"] * 3 + [""]


def tumour(side):
    labels = np.zeros((14, 8, 8), np.uint8)
    labels[1:side, 1:7, 1:7], labels[1:4, 2:6, 2:6], labels[2, 3:5, 3:5] = 2, 3, 1
    return labels


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Three tools: one exact, one a slab too large, and one two slabs too large."""
    folder = tmp_path_factory.mktemp("study")
    rows = []
    for at, site in enumerate(SITES):
        save(tumour(5 + at) * np.float32(50), folder / f"p{at}_flair.nii")
        save(tumour(5 + at), folder / f"p{at}_truth.nii")
        for extra, tool in enumerate(("exact", "ours", "wide")):
            save(tumour(5 + at + extra), folder / tool / f"p{at}.nii")
        rows.append((f"p{at}", f"p{at}_flair.nii", f"p{at}_truth.nii", site))
    pd.DataFrame(rows, columns=["case", "flair", "truth", "Site"]).to_csv(folder / "cases.csv")
    return folder


def compare(study, **options):
    methods = [study / "exact", study / "ours", (study / "wide", {"name": HOSTILE})]
    return bs.compare(study / "cases.csv", methods=methods, kind="tumour", **options)


@pytest.fixture(scope="module")
def table(study):
    with pytest.MonkeyPatch.context() as patch:
        InProcess().install(patch)
        patch.setattr(statistics, "RESAMPLES", 99)
        return compare(study, reference="ours", by="site", report=study / "report.html")


def dice_of(extra):
    slabs = np.arange(4, 12)
    return 2 * slabs / (2 * slabs + extra)


def test_only_the_references_pairs_are_tested_and_corrected_for(table):
    pairs = table.tests[["method", "against", "wins", "losses"]].values.tolist()
    assert pairs == [["ours", "exact", 0, 8], ["ours", HOSTILE, 8, 0]]
    p = 2 * wilcoxon(dice_of(1), dice_of(0)).pvalue
    assert list(table["p_holm"]) == pytest.approx([p, np.nan, p], nan_ok=True)


def test_each_group_has_its_own_means_and_the_tests_are_one_family(table, study):
    ours = table.groups.query("method == 'ours'").set_index("group")
    assert ours["subjects"].to_dict() == {"Köln": 3, "R&D_1%": 4, "not stated": 1}
    expected = [dice_of(1)[part].mean() for part in (slice(4, 7), slice(4), 7)]
    assert list(ours["dice"]) == pytest.approx(expected)
    assert table.group_tests["p_holm"].min() == pytest.approx(6 * 2 / 2**4)
    assert "where Site is Köln" in table.notes[-1]
    assert len(pd.read_csv(study / "report_files/groups.csv")) == 9


def test_volumes_are_compared_region_by_region(table, study):
    ours = table.agreement.query("method == 'ours'").set_index("region")
    assert ours["bias"].to_dict() == pytest.approx({"whole": 0.36, "core": 0, "enhancing": 0})
    assert list(ours["unit"].unique()) == ["mL"]
    assert table.set_index("method")["hd95_mm_whole"].tolist() == [0, 2, 4]
    assert (study / "report_files/agreement.pdf").read_bytes().startswith(b"%PDF")


def test_the_latex_has_each_region_with_its_n_and_a_caption(table):
    text = table.latex()
    labels = re.findall(r"\\caption\{.+\}\\label\{tab:brainseg-(\w+)\}", text)
    assert labels == ["ranking", "regions", "agreement", "groups"]
    assert "against ours, with Holm's correction for 2 tests" in text
    found = re.findall(r"textit\{(\w+)\}.*\n.*\n.*ours & (\d) & ([\d.]+)", text)
    whole = f"{dice_of(1).mean():.3f}"
    assert found == [("whole", "8", whole), ("core", "8", "1.000"), ("enhancing", "8", "1.000")]


def test_the_latex_compiles_and_fits_the_page(table, study, tmp_path, monkeypatch):
    monkeypatch.setattr(latex, "_MOST_LINES", 8)
    continued = table.latex().replace("tab:", "other:")
    assert "continued" in continued
    written = (study / "report_files/summary.tex").read_text("utf-8")
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    paper = "\n".join([start, written, continued, r"\end{document}"])
    (tmp_path / "paper.tex").write_text(paper, "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    log = (tmp_path / "paper.log").read_text(errors="replace")
    assert not re.findall("Overfull.*|Float too large.*|Missing character.*", log)


def test_the_command_takes_both_options(study, quick):
    tools = [str(study / name) for name in ("exact", "ours")]
    options = ["--methods", ",".join(tools), "--kind", "tumour", "--reference", tools[1]]
    command = ["compare", str(study / "cases.csv"), *options, "--by", "Site"]
    result = CliRunner().invoke(brainseg, command)
    assert result.exit_code == 0, result.output
    assert re.search(r"Köln +ours +3 ", result.stdout)
    assert "icc" in result.stdout


def test_another_reference_does_not_replace_the_report_unasked(table, study, pool):
    with pytest.raises(bs.InputError, match="already exists"):
        compare(study, reference="exact", by="site", report=study / "report.html")


@pytest.mark.parametrize(
    ("options", "said"),
    [({"reference": "theirs"}, "Choose from exact; ours"), ({"by": "arm"}, "from subject, Site")],
)
def test_a_wrong_name_is_refused_before_any_work(study, pool, options, said):
    with pytest.raises(bs.InputError, match=said):
        compare(study, **options)
    assert not pool.ran


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("age", [*range(41, 53), "n/a"], {"up to 46.5": 6, "over 46.5": 6, "not stated": 1}),
        ("grade", [10, 2, 2], {"2": 2, "10": 1, "not stated": 0}),
        ("centre", range(11), {str(code): 1 for code in range(11)} | {"not stated": 0}),
    ],
)
def test_a_quantity_is_split_at_its_median_and_a_code_is_not(title, cells, expected):
    cases = [Case(f"p{at}", {}, columns={title: str(cell)}) for at, cell in enumerate(cells)]
    counts = groups_of(cases, title).value_counts(sort=False)
    assert list(counts.items()) == list(expected.items())

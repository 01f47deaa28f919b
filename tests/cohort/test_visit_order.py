import json
from datetime import date, timedelta

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cohorts import save, slabs
from dicom_files import write_series
from hypothesis import given, settings
from hypothesis import strategies as st
from visits import totals, visit

import napari_brainseg as bs
from napari_brainseg.api.visits.order import (
    GIVEN,
    ROWS,
    dates_in_columns,
    names_in_paths,
    order_of,
    stated_dates,
)
from napari_brainseg.cli import brainseg
from napari_brainseg.cohort.follow import run as subjects


def by_names(names, **known):
    order = order_of(names, [()] * len(names), **known)
    return [names[at] for at in order.places], order.doubts


@pytest.mark.parametrize(
    "names",
    [
        "ses-2 ses-10",
        "0 1 2 10",
        "-7 0 30",
        "T0 T1 T2",
        "before after",
        "pre post",
        "first second third",
        "preop postop followup",
        "preop postop1 postop2",
        "ses-pre3mo ses-pre2wk ses-post6wk ses-post3mo",
        "preop postop-6w postop-3m",
        "pre-RT post-RT",
        "baseline pre-cycle2 post-cycle2 pre-cycle10",
        "screening baseline fu1 fu2",
        "baseline tp1 tp2",
        "baseline week6 month3 year1",
        "baseline fu6w fu3m",
        "week-2 week-10",
        "day-0 day-7 day-14",
        "day0 day7 2weeks",
        "month6 year1.25 year1.5",
        "C1D15 C2D1",
        "1.1 1.2 2.2",
        "M00 M06 M12",
        "2019 2020",
        "2023-11 2024-01",
        "11-2023 01-2024",
        "2023-11-30 2024-01-05",
        "ses-20231130 ses-20240105",
        "20231130140000 20240105090000",
        "30-11-2023 05-01-2024",
        "30112023 05012024",
        "11-30-2023-MRI-77120 01-05-2024-MRI-10345",
        "30Nov2023 5Jan2024",
    ],
)
def test_names_that_tell_the_order(names):
    names = names.split()
    assert by_names(names[::-1]) == by_names(names) == (names, ())


@pytest.mark.parametrize(
    "names",
    [
        "day-7 day0",
        "day-14 day-7",
        "d-7 baseline",
        "dm14 dm7",
        "dayminus14 dayminus7",
        "week-2 week1",
        "t-1 t0",
        "postop pre-RT",
        "preop pre-RT",
        "post-RT postop",
        "baseline preop",
        "baseline postop",
        "baseline day0",
        "pre-RT followup",
        "pre1 pre2",
        "prior1 prior2",
        "150123 100423",
        "230115 230410",
        "90523 100423",
        "1501 1004",
        "15.01 10.04",
        "1223 0124",
        "01-02-2024 02-01-2024",
        "01022024 02012024",
        "1.25 1.5",
        "1,25 1,5",
        "visit1.10 visit1.9",
        "7734120 5512987",
        "november february",
        "old new",
        "v1 v01",
        "mri2 scan1",
    ],
)
def test_names_that_read_two_ways_are_refused_unless_they_are_listed(names):
    for each in (names.split(), names.split()[::-1]):
        with pytest.raises(bs.InputError, match="cannot be told"):
            by_names(each)
        assert by_names(each, listed=ROWS) == (each, ())


def test_a_conflict_between_rows_and_names_is_told():
    order, (doubt,) = by_names(["followup", "baseline"], listed=ROWS)
    assert order == ["followup", "baseline"]
    assert "follows the sheet's rows, and differs from their names" in doubt
    order, (doubt,) = by_names(["ses-10", "ses-2"], listed=ROWS)
    assert order == ["ses-2", "ses-10"]
    assert "follows their numbers" in doubt


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.integers(0, 9000), min_size=2, max_size=4, unique=True),
    st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y%m%d", "%d%m%y", "%m%d%Y", "%d %b %Y"]
    ),
)
def test_dates_in_any_format_are_put_in_order_or_refused(days, written):
    names = [(date(2001, 1, 1) + timedelta(day)).strftime(written) for day in days]
    try:
        order = order_of(names, [()] * len(names))
    except bs.InputError:
        assert written not in ("%Y-%m-%d", "%d %b %Y")
    else:
        assert list(order.places) == np.argsort(days).tolist()


def test_a_sheets_dates():
    def order(title, *cells):
        dates = dates_in_columns([{title: cell} for cell in cells])
        return by_names(["b", "a"], stated=dates[:2], listed=ROWS)

    assert order("Scan date", "2024-04-03 10:15:00", "2024-03-04")[0] == ["a", "b"]
    # Another subject's date shows that the day comes first.
    assert order("date", "03/04/2024", "04/03/2024", "25/03/2024")[0] == ["a", "b"]
    names, (doubt,) = order("date", "03/04/2024", "04/03/2024")
    assert names == ["b", "a"]
    assert "YYYY-MM-DD" in doubt
    assert order("date of surgery", "2024-04-03", "2024-03-04") == (["b", "a"], ())
    assert order("date", "2024-04-03", "2024-04-03") == (["b", "a"], ())


def test_dates_that_are_given():
    dates = stated_dates([np.datetime64("2024-04-19"), pd.Timestamp("2024-01-10")], 2)
    order = order_of(["", ""], [(), ()], stated=dates, listed=GIVEN)
    assert (order.places, order.dates) == ((1, 0), (date(2024, 1, 10), date(2024, 4, 19)))
    for dates, words in {
        "2024-01-10": "list of dates has 1",
        "01/02/2024,01/05/2024": "more than one date",
        "150123,100423": "more than one date",
        "2024-02-30,2024-03-01": "not a date",
    }.items():
        with pytest.raises(bs.InputError, match=words):
            stated_dates(dates, 2)
    with pytest.raises(bs.InputError, match="only some have a date"):
        by_names(list("abc"), stated=stated_dates("2024-05-01,,2024-01-01", 3), listed=GIVEN)


@pytest.mark.parametrize(
    ("headers", "given", "days", "shown"),
    [
        ("2023-12-31,2024-03-01", None, (0, 61), False),
        ("2023-12-31,2024-03-01", "2020-02-01,2020-02-11", (0, 10), True),
        ("2023-12-31,2024-03-01", "2020-02-01,", (0, 61), False),
        ("2023-12-31,", None, None, False),
        ("2024-03-01,2024-03-01", None, None, False),
        ("2024-03-01,2024-03-01", "2024-03-01,2024-03-01", (0, 0), True),
        ("2023-01-01,2024-01-01", None, None, False),
        ("2024-01-10,2024-02-10,2024-03-10", "2024-01-10,2024-01-20,", None, False),
    ],
)
def test_the_days_between_visits(tmp_path, headers, given, days, shown):
    files = []
    for at, day in enumerate(headers.split(",")):
        save(slabs()[0], file := tmp_path / f"{at}.nii")
        file.with_suffix(".json").write_text(json.dumps({"AcquisitionDateTime": day}))
        files.append([file])
    known = {"stated": stated_dates(given, len(files)), "listed": GIVEN}
    order = order_of([""] * len(files), files, **known)
    assert (order.days, bool(order.shown_dates)) == (days, shown)
    asked = order_of([""] * len(files), files, show_dates=True, **known)
    assert bool(asked.shown_dates) == bool(days)


def test_the_names_of_one_patients_visits_come_from_their_paths(tmp_path):
    def order(*paths):
        files = [[tmp_path / "2020-01-01" / path] for path in paths]
        return order_of(names_in_paths(files), files, listed=GIVEN)

    assert order("p7_2024-04-19_flair.nii", "p7_2024-01-10_flair.nii").places == (1, 0)
    assert order("before/flair.nii", "after/flair.nii").doubts == ()
    backwards = order("after/flair.nii", "before/flair.nii")
    assert backwards.places == (0, 1)
    assert "wrong way round" in backwards.doubts[0]


@pytest.mark.parametrize("source", ["sessions", "scans", "sidecar"])
def test_bids_dates_overrule_the_sessions_names(tmp_path, source):
    files, times = [], {"ses-1": "1925-04-19T09:00:00", "ses-2": "1925-01-10T15:30:00"}
    for session, time in times.items():
        folder = tmp_path / "sub-a" / session
        save(slabs()[0], file := folder / "anat" / f"sub-a_{session}_FLAIR.nii")
        files.append([file])
        if source == "sidecar":
            file.with_suffix(".json").write_text(json.dumps({"AcquisitionDateTime": time}))
        if source == "scans":
            rows = f"filename\tacq_time\nanat/{file.name}\t{time}\n"
            (folder / f"sub-a_{session}_scans.tsv").write_text(rows)
    if source == "sessions":
        rows = "session_id\tacq_time\n" + "".join(f"{s}\t{t}\n" for s, t in times.items())
        (tmp_path / "sub-a" / "sub-a_sessions.tsv").write_text(rows)
    order = order_of(list(times), files)
    assert order.places == (1, 0)
    assert "differs from their names" in order.doubts[0]


def as_dicom(scan, folder, day):
    planes = np.rint(scan.images["flair"] / scan.images["flair"].max() * 4000).astype(np.uint16)
    step = scan.grid.spacing[0]
    write_series(
        folder,
        planes.T[:, ::-1, ::-1],
        step * np.arange(planes.shape[2]),
        PixelSpacing=[step, step],
        SeriesDescription="FLAIR",
        StudyDate=day,
        StudyInstanceUID=f"1.2.3.{int(day) % 97}",
    )
    return folder


def test_dicom_studies_given_latest_first(tmp_path):
    late = as_dicom(visit(spacing=3).scan, tmp_path / "x", "20190419")
    early = as_dicom(visit(11, spacing=3).scan, tmp_path / "y", "20190110")
    out = tmp_path / "out"
    done = CliRunner().invoke(brainseg, ["follow", str(late), str(early), "-o", str(out)])
    assert done.exit_code == 0, done.output
    assert "Check: The order of the visits follows the dates in their headers" in done.output
    assert pd.read_csv(out / "change.csv")["change_percent"][1] > 40
    assert " in 99 days" in done.output
    for file in ("change.csv", "report.html"):
        text = (out / file).read_text("utf-8")
        assert not any(day in text for day in ("20190419", "2019-04-19"))

    mine = bs.segment(late).labels
    change = bs.follow(late, early, labels=[mine, None])
    assert np.array_equal(change.after.labels, mine)
    assert (change.days, change.dates) == ((0, 99), None)
    with pytest.raises(bs.InputError, match="could mean either"):
        bs.follow(late, early, labels={"before": mine})
    change = bs.follow(late, early, dates=["2020-01-01", "2020-02-01"])
    assert totals(change, "whole")["change_percent"][2] < -30
    assert totals(change, "whole")["date"].tolist() == ["2020-01-01", "2020-02-01"]
    assert "differs from the dates in their headers" in change.doubts[0]


@pytest.mark.slow
def test_a_cohort_is_put_in_order_before_it_is_segmented(tmp_path, pool, plain_report):
    small, large = (visit(radius, spacing=3).scan.to_nibabel("flair") for radius in (11, 15))
    for subject, names in {"a": ("day-7", "day0"), "b": ("ses-2", "ses-1")}.items():
        for name, image, day in zip(names, (small, large), ("01", "04"), strict=True):
            (folder := tmp_path / "trial" / subject / name).mkdir(parents=True)
            nib.save(image, folder / "flair.nii")
            if subject == "b":
                (folder / "flair.json").write_text(f'{{"AcquisitionDateTime": "2019-{day}-17"}}')
    out = tmp_path / "out"
    done = CliRunner().invoke(brainseg, ["follow", str(tmp_path / "trial"), "-o", str(out)])
    assert done.exit_code == 1
    assert "Failed: a. The order of the visits" in done.output
    assert "Check: b: The order of the visits follows the dates" in done.output
    assert sorted(pool.ran) == ["b", "b_ses-1", "b_ses-2"]
    rows = pd.read_csv(out / "changes.csv").query("lesion == 'all' and region == 'whole'")
    assert rows["visit_name"].tolist() == ["ses-2", "ses-1"]
    assert rows["change_percent"].iloc[1] > 40
    assert rows["days"].tolist() == [0, 90]
    assert not any(b"2019-0" in file.read_bytes() for file in out.rglob("*.*"))

    (tmp_path / "trial/b/ses-1/flair.json").write_text('{"AcquisitionDateTime": "2019-04-27"}')
    rows = bs.follow(tmp_path / "trial", output=out, show_dates=True).query("visit == 2")
    assert rows[["date", "days"]].iloc[0].tolist() == ["2019-04-27", 100]


def test_a_sheets_rows_and_dates_order_a_batchs_subjects(tmp_path, out, pool, plain_report):
    rows = ["a,day-7,", "a,day0,", "b,x,2024-04-19", "b,y,2024-01-10"]
    for seed in range(4):
        save(slabs(seed)[0], tmp_path / f"{seed}.nii")
    lines = [f"{row},{seed}.nii\n" for seed, row in enumerate(rows)]
    (tmp_path / "cases.csv").write_text("".join(["subject,visit,date,t1\n", *lines]))
    bs.batch(tmp_path / "cases.csv", out, method="kmeans", n_clusters=3, progress=False)
    found = [[entry.visit for entry in each.visits] for each in subjects._subjects(out, {})]
    assert found == [["day-7", "day0"], ["y", "x"]]

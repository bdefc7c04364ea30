import json

import numpy as np
import pytest

import observers
import sweep
from observers.performance.merit import Ratings
from sweep.compare import cases_needed, compare, ratings, roc
from tests.command import sweep as command
from tests.studies import READER, noise, study, write_store

LESION = np.pad(np.full((2, 4, 4), 25), [(1, 1), (4, 4), (4, 4)])
ABSENT, PRESENT, LABELS = noise(120), noise(120, seed=1) + LESION, np.arange(120) // 6


@pytest.fixture(scope="module")
def folder(tmp_path_factory, client):
    """Two observers on grouped cases, under several ways to split them."""
    home = tmp_path_factory.mktemp("compare")
    arrays = {"absent_group": LABELS, "present_group": LABELS, "signal": LESION}
    store = write_store(home / "s.zarr", absent=ABSENT, present=PRESENT, **arrays)
    points = [{}, {"evaluation.train": [60, 60]}, {"evaluation.groups": False}]
    points += [{"evaluation.leave_out": 3}]
    readers = {"reader": READER, "npw": {"kind": "npw"}}
    document = study(images={"store": store}, signal=None, observers=readers)
    sweep.run(document | {"display": {"window": [0, 1]}}, home / "out", client=client)  # Fails.
    sweep.run(document | {"grid": {"points": points}}, home / "out", client=client)
    return home / "out"


def ids(folder, observer):
    return list(sweep.results(folder).query("observer == @observer").point_id)


def test_rows_on_the_same_cases_are_paired_as_on_arrays(folder):
    first, second = observers.evaluate_many(
        ["npw", READER], ABSENT, PRESENT, signal=LESION, groups=(LABELS, LABELS)
    )
    expected = observers.compare(first.ratings, second.ratings, paired=True)._asdict()
    result = compare(folder, ids(folder, "npw")[0], ids(folder, "reader")[0][:8].upper())
    assert {key: result[key] for key in expected} == pytest.approx(expected, rel=1e-3)
    assert result["difference"] == pytest.approx(result["auc_first"] - result["auc_second"])


def test_stored_scores_give_back_the_rows_figures_and_its_roc_curve(folder):
    rows = sweep.results(folder)
    assert len(rows) == 8
    for row in rows.itertuples():
        assert ratings(folder, row.point_id).auc() == pytest.approx(
            (row.auc, row.auc_low, row.auc_high)
        )
        x, y = roc(folder, row.point_id)
        assert np.trapezoid(y, x) == pytest.approx(row.auc)


def test_rows_with_different_splits_are_paired_on_the_cases_they_share(folder):
    folds, fixed, ungrouped, *_ = ids(folder, "npw")
    for other in (fixed, ungrouped):
        result = compare(folder, folds, other)
        apart = observers.compare(ratings(folder, folds), ratings(folder, other), paired=False)
        assert result["paired"]
        assert 0 < result["standard_error"] < 0.8 * apart.standard_error
        assert compare(folder, other, folds)["low"] == pytest.approx(-result["high"])


def test_numbered_cases_that_never_meet_are_as_good_as_unpaired():
    first, second = (Ratings.of(*np.random.default_rng(s).normal(size=(2, 500))) for s in (1, 2))
    numbered = observers.compare(first, second, paired=(np.arange(1000), np.arange(1000, 2000)))
    apart = observers.compare(first, second, paired=False)
    assert numbered.standard_error == pytest.approx(apart.standard_error, rel=1e-3)


@pytest.mark.parametrize("paired", [True, False])
def test_sets_are_paired_only_when_the_study_says_so(paired, tmp_path, client):
    sets = [
        {
            "store": write_store(
                tmp_path / f"{n}.zarr", absent=ABSENT, present=PRESENT + n * LESION
            ),
            "labels": {"extra": n},
        }
        for n in (1, 0)
    ]
    document = study(images={"sets": sets, "paired": paired}, signal=None)
    rows = sweep.run(document, tmp_path / "out", client=client)
    result = compare(tmp_path / "out", *rows.point_id)
    assert result["paired"] is paired
    assert result["low"] > 0
    assert cases_needed(tmp_path / "out", *rows.point_id, half_width=0.01)["paired"] is paired


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (lambda f: "zzz", "has no point 'zzz'"),
        (lambda f: "npw", "has 4 rows"),
        (lambda f: sweep.history(f).query("status == 'failed'").point_id.iloc[0], "failed"),
    ],
)
def test_a_row_that_cannot_be_used_is_named(folder, name, message):
    with pytest.raises(sweep.InputError, match=message):
        compare(folder, ids(folder, "npw")[0], name(folder))


@pytest.mark.system
def test_the_commands(folder):
    first, second = ids(folder, "npw")[0], ids(folder, "reader")[0]
    done = command("compare", folder, first, second, "--format", "json")
    assert json.loads(done.stdout) == [compare(folder, first, second)]
    lines = command("roc", folder, first, "--format", "csv").stdout.splitlines()
    assert (lines[1], lines[-1]) == ("0.0,0.0", "1.0,1.0")
    done = command("cases-needed", folder, first, "--half-width", 5, status=2)
    assert "between 0 and 0.5" in done.stderr

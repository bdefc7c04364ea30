"""A study and `observers.evaluate` are two ways to one number."""

import pytest

import observers
import sweep
from tests.studies import READER, noise, study, write_store

ESTIMATING = {"npw": {"kind": "npw"}, "ideal": {"kind": "ideal"}, "fco": READER | {"kind": "fco"}}


@pytest.mark.parametrize("evaluation", [{"folds": 3}, {"train": [30, 30]}])
def test_templates_estimated_fold_by_fold(tmp_path, client, evaluation):
    absent, present = noise(60), noise(60, seed=1)
    present[:, 2, 4:8, 4:8] += 60
    store = write_store(tmp_path / "a.zarr", (7, 4, 12, 12), absent=absent, present=present)
    given = study(images={"store": store}, signal=None, observers=ESTIMATING, evaluation=evaluation)
    rows = sweep.run(given, tmp_path / "out", client=client)
    direct = observers.evaluate_many(ESTIMATING.values(), absent, present, **evaluation)
    for name in ("d_prime", "auc_low"):
        assert list(rows[name]) == pytest.approx([one.figures[name] for one in direct], abs=1e-8)

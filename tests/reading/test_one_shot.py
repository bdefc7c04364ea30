import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from observers.performance import mrmc_moments
from observers.performance.mrmc import one_shot, proportion
from observers.performance.mrmc_simulation import RoeMetz
from observers.performance.mrmc_sizing import Pilot


def split_plot(scores, groups=2):
    """Let each group of readers keep only its own share of the cases."""
    _, readers, cases = scores.shape
    own = np.arange(readers)[:, None] % groups == np.arange(cases) % groups
    return np.where(own, scores, np.nan)


def covariance_by_definition(first, second):
    """The product of means, less the mean product over entries with no index in common."""
    entries = [[i for i in np.ndindex(k.shape) if not np.isnan(k[i])] for k in (first, second)]
    apart = [
        first[i] * second[j]
        for i, j in itertools.product(*entries)
        if all(a != b for a, b in zip(i, j, strict=True))
    ]
    return np.nanmean(first) * np.nanmean(second) - np.mean(apart)


def difference_by_definition(a, b):
    cov = covariance_by_definition
    return cov(a, a) + cov(b, b) - 2 * cov(a, b)


@given(st.integers(0, 10**6))
def test_any_design_matches_the_definition(seed):
    rng = np.random.default_rng(seed)
    absent, present = rng.integers(0, 4, (2, 2, 3, 4)).astype(float)
    for scores in (absent, present):
        scores[..., 2:][rng.random((2, 3, 2)) < 0.5] = np.nan
    kernel = (np.sign(present[:, :, None] - absent[..., None]) + 1) / 2

    study = one_shot(absent, present)

    assert study.estimate(0).value == pytest.approx(np.nanmean(kernel[0]))
    assert study.estimate(0, 1).variance == pytest.approx(difference_by_definition(*kernel))
    own = difference_by_definition(*kernel[:, 1])
    assert study.estimate(0, 1, reader=1).variance == pytest.approx(own)


@given(st.integers(0, 10**6))
def test_proportions_match_the_definition(seed):
    correct = split_plot(np.random.default_rng(seed).integers(0, 2, (2, 4, 7)).astype(float))
    estimate = proportion(correct).estimate(0, 1)
    assert estimate.value == pytest.approx(np.nanmean(correct[0]) - np.nanmean(correct[1]))
    assert estimate.variance == pytest.approx(difference_by_definition(*correct))


def test_one_readers_proportion_has_the_binomial_variance():
    estimate = proportion([[1] * 30 + [0] * 10]).estimate(reader=0)
    assert estimate.variance == pytest.approx(0.75 * 0.25 / 39)


def test_blocks_do_not_move_a_number(monkeypatch):
    scores = RoeMetz().draw(np.random.default_rng(0), readers=3, absent=11, present=13)
    whole = one_shot(*scores).estimate(0, 1)
    for block in (5, 30):
        monkeypatch.setattr(mrmc_moments, "_BLOCK", block)
        assert one_shot(*scores).estimate(0, 1) == whole


@pytest.mark.parametrize("design", [lambda scores: scores, split_plot], ids=["crossed", "split"])
def test_roe_metz_variance_is_unbiased(design):
    """Each study's estimate is set against its squared error about the model's exact AUC."""
    model, rng, runs = RoeMetz((1.5, 1.0)), np.random.default_rng(1), 1000
    truth = [model.auc(0), model.auc(0) - model.auc(1)]
    found = []
    for _ in range(runs):
        study = one_shot(*map(design, model.draw(rng, readers=4, absent=12, present=10)))
        found.append([study.estimate(0), study.estimate(0, 1)])

    for column, expected in zip(zip(*found, strict=True), truth, strict=True):
        errors = np.array([estimate.value - expected for estimate in column])
        excess = np.array([estimate.variance for estimate in column]) - errors**2
        assert abs(errors.mean()) < 3 * errors.std() / np.sqrt(runs)
        assert abs(excess.mean()) < 3 * excess.std() / np.sqrt(runs)


def test_perfect_readers_have_no_variance_and_no_interval():
    estimate = one_shot(np.zeros((3, 5)), np.ones((3, 7))).estimate()
    assert (estimate.value, estimate.variance, estimate.low) == (1, 0, None)


def test_one_reader_gives_no_variance_over_readers():
    study = one_shot([[0, 2, 1]], [[1, 3, 4]])
    assert study.estimate().variance is None
    assert study.estimate(reader=0).variance > 0


def test_components_add_up_to_the_pilots_own_variance():
    model = RoeMetz((1.5, 1.0), reader=0.1, modality_reader=0.1)
    study = one_shot(*model.draw(np.random.default_rng(2), readers=8, absent=80, present=40))
    predicted = Pilot.of(study, 0, 1).variance(8, 40, ratio=2)
    assert predicted == pytest.approx(study.estimate(0, 1).variance)


def test_size_without_reader_variance_is_the_textbook_one():
    """n = (z(0.975) + z(0.8))^2 sigma^2 / delta^2 = 7.849 * 0.2 / 0.05^2 = 627.9."""
    assert Pilot({"r": 0, "c": 0.2, "rc": 0}).cases_for(0.8, 0.05, 4) == 628


def test_too_few_readers_cannot_be_made_up_with_cases():
    assert Pilot({"r": 0.01, "c": 0.2, "rc": 0.1}).cases_for(0.8, 0.05, 4) is None


def test_a_study_of_the_advised_size_has_the_wanted_power():
    model, rng, runs = RoeMetz((1.5, 0.9)), np.random.default_rng(3), 400
    pilot = Pilot.of(one_shot(*model.draw(rng, readers=150, absent=500, present=500)), 0, 1)
    cases = pilot.cases_for(0.8, model.auc(0) - model.auc(1), 10)
    studies = (model.draw(rng, readers=10, absent=cases, present=cases) for _ in range(runs))
    power = np.mean([one_shot(*scores).estimate(0, 1).p_value < 0.05 for scores in studies])
    assert power == pytest.approx(0.8, abs=0.08)  # 0.02 for these runs, as much for the pilot


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: one_shot([1, 2], [3, 4]), "reader, case"),
        (lambda: one_shot(np.ones((2, 3)), np.ones((3, 3))), "same modalities and readers"),
        (lambda: one_shot(np.full((2, 3), np.nan), np.ones((2, 3))).estimate(), "lacks a class"),
        (lambda: proportion([[0, 2]]), "only 1, 0 and NaN"),
    ],
)
def test_bad_arrays_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

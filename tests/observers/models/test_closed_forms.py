import csv

import numpy as np
import pytest
from scipy import special, stats

import observers
from observers.geometry import Sampling
from observers.imaging.acquisition import Acquisition
from observers.imaging.backgrounds import PowerLaw
from observers.imaging.lesions import Irregular
from observers.imaging.signals import Gaussian
from observers.models.catalog import OBSERVERS
from observers.models.channels import CHANNELS, Gabor, LaguerreGauss, Square
from observers.models.observer import Scene
from observers.vision import Sight, Viewing, Vision

PLANE = (21, 17)
SIGNAL = Irregular(amplitude=0.4, diameter_mm=6).render(Sampling((1, *PLANE), 1.0))[0]


def white(cases=3000, signal=SIGNAL):
    absent, present = np.random.default_rng(1).normal(size=(2, cases, *signal.shape))
    return absent, present + signal


def own(planes):
    return {"kind": "array", "array": planes}


def scores(observer, *cases, **options):
    return observers.evaluate(observer, *cases, **options).scores["score"]


def assert_d_prime(outcome, expected):
    error = np.sqrt((2 + expected**2 / 4) / outcome.figures["n_absent"])
    assert outcome.figures["d_prime"] == pytest.approx(expected, abs=3.5 * error)


def centred(response):
    return np.fft.fftshift(np.fft.ifft2(response).real, axes=(-2, -1))


def test_white_noise_gives_the_norm_of_the_signal_or_of_its_projection():
    npw, ideal, cho = observers.evaluate_many(["npw", "ideal", "cho"], *white(), signal=SIGNAL)
    assert_d_prime(npw, np.linalg.norm(SIGNAL))
    assert_d_prime(ideal, np.linalg.norm(SIGNAL))
    basis = np.linalg.qr(LaguerreGauss().planes(*PLANE).reshape(5, -1).T).Q
    assert_d_prime(cho, np.linalg.norm(SIGNAL.ravel() @ basis))
    assert npw.figures["training_share"] == 0


def test_the_ideal_observer_prewhitens_and_bounds_the_others():
    background = PowerLaw(shape=PLANE, sd=4)
    absent, present = background.make(range(4000)).reshape(2, 2000, *PLANE)
    power = background.noise_power()[0]
    bound = np.sqrt(np.mean(np.abs(np.fft.fft2(2 * SIGNAL)) ** 2 / power))
    wide = {"kind": "cho", "channels": {"kind": "laguerre_gauss", "width_px": 1000}}
    known, estimated, *others = observers.evaluate_many(
        [{"kind": "ideal", "noise_power": power}, "ideal", "npw", "npwe", "cho", "fco", wide],
        absent,
        present + 2 * SIGNAL,
        signal=2 * SIGNAL,
    )
    assert_d_prime(known, bound)
    assert_d_prime(estimated, bound)
    assert max(other.figures["d_prime"] for other in others) < known.figures["d_prime"]


def test_an_estimated_spectrum_survives_patches_that_are_not_periodic():
    sampling, blur = Sampling((1, 32, 32), 0.2), Acquisition(blur_mm=0.4)
    patches = blur.blur(PowerLaw(shape=(64, 64)).make(range(2000))[:, :32, :32], sampling)
    patches += np.random.default_rng(1).normal(size=patches.shape)
    signal = blur.blur(Gaussian(amplitude=300, fwhm_mm=1).render(sampling)[0], sampling)
    rich = {"kind": "cho", "channels": {"kind": "laguerre_gauss", "count": 8, "width_px": 10}}
    ideal, cho = observers.evaluate_many(
        ["ideal", rich], patches[:1000], patches[1000:] + signal, signal=signal
    )
    assert ideal.figures["d_prime"] > 0.95 * cho.figures["d_prime"]


def test_the_ideal_observer_ignores_a_mean_that_was_removed():
    cases = [c - c.mean(axis=(1, 2), keepdims=True) for c in white(1000)]
    for dtype, level in [(np.float64, 0), (np.float32, 0), (np.float32, 1000)]:
        outcome = observers.evaluate(
            "ideal", *((c + level).astype(dtype) for c in cases), signal=SIGNAL
        )
        assert_d_prime(outcome, np.linalg.norm(SIGNAL - SIGNAL.mean()))


def test_the_fco_with_one_channel_is_npwe():
    u = 18 * np.hypot(*np.meshgrid(*map(np.fft.fftfreq, PLANE), indexing="ij"))
    eye = centred(u**1.3 * np.exp(-0.0406 * u**2))
    fco = scores({"kind": "fco", "channels": own(eye[None])}, *white(200), signal=SIGNAL)
    npwe = scores({"kind": "npwe", "pixels_per_degree": 18}, *white(200), signal=SIGNAL)
    np.testing.assert_allclose(fco, npwe, atol=1e-9)


def test_the_fco_for_a_central_point_is_the_cho_of_the_channels_power():
    point = np.zeros(PLANE)
    point[10, 8] = 3
    dog = CHANNELS.parse({"kind": "dog", "preset": "sparse"})
    squared = centred(np.abs(np.fft.fft2(dog.planes(*PLANE))) ** 2)
    cases = white(200, point)
    fco = scores({"kind": "fco", "channels": dog}, *cases, signal=point)
    cho = scores({"kind": "cho", "channels": own(squared)}, *cases)
    np.testing.assert_allclose(fco, cho, atol=1e-8)


def test_channel_noise_is_on_the_diagonal_of_the_channels_as_defined():
    """Diaz's Eq. 8 and 11, for channels that overlap."""
    dog = CHANNELS.parse({"kind": "dog", "sigma0": 0.03, "count": 5})
    flat = dog.planes(*PLANE).reshape(5, -1)
    covariance, response = flat @ flat.T, flat @ SIGNAL.ravel()
    covariance += 2 * np.diag(np.diag(covariance))
    outcome = observers.evaluate({"kind": "cho", "channels": dog, "channel_noise": 2}, *white())
    assert_d_prime(outcome, np.sqrt(response @ np.linalg.solve(covariance, response)))


def test_filter_noise_equals_white_noise_on_every_filter_response():
    """Diaz's Eq. 21 against Eq. 14 to 17, which it summarises, run literally."""
    dog = CHANNELS.parse({"kind": "dog", "preset": "sparse"})
    filters, random = np.fft.fft2(dog.planes(*PLANE)), np.random.default_rng(2)
    summation = np.fft.ifft2(filters * np.fft.fft2(SIGNAL)).real
    outputs = []
    for cases in white(2000):
        responses = np.fft.ifft2(filters * np.fft.fft2(cases)[:, None]).real
        responses += random.normal(0, 0.8, responses.shape)
        outputs.append((responses * summation).sum(axis=(2, 3)))
    literal = observers.exact_cho_interval(*outputs).d_prime
    assert literal < 0.7 * np.linalg.norm(SIGNAL)
    observer = {"kind": "fco", "channels": dog, "filter_noise": 0.8}
    assert_d_prime(observers.evaluate(observer, *white(2000), signal=SIGNAL), literal)


def test_a_trained_template_and_its_noise_give_the_same_d_prime_as_evaluate():
    observer = {"kind": "cho", "channel_noise": 1, "internal_noise": 1}
    trained = observers.train(observer, *white())
    spread = np.hypot(np.linalg.norm(trained.template), trained.noise_sd)
    assert_d_prime(
        observers.evaluate(observer, *white()), np.vdot(trained.template, SIGNAL) / spread
    )


def test_dependent_channels_change_nothing():
    planes = LaguerreGauss(count=3, width_px=8).planes(*PLANE)
    more = np.concatenate([planes, [planes[0], planes[1] - 2 * planes[2], 0 * planes[0]]])
    few, many = (scores({"kind": "cho", "channels": own(p)}, *white(60)) for p in (planes, more))
    np.testing.assert_allclose(many, few, atol=1e-8)


@pytest.mark.parametrize("width", [0.1, 0.5, 60, 1000, 1e6])
@pytest.mark.parametrize("kind", ["cho", "fco"])
def test_channels_of_any_width_give_an_honest_figure(kind, width):
    observer = {"kind": kind, "channels": {"kind": "laguerre_gauss", "width_px": width}}
    d_prime = observers.evaluate(observer, *white(500), signal=SIGNAL).figures["d_prime"]
    assert -0.25 < d_prime < np.linalg.norm(SIGNAL) + 0.25


def test_laguerre_gauss_follows_its_formula():
    y, x = np.ogrid[-3.5:4, -5:6]
    g = 2 * np.pi * (y**2 + x**2) / 6**2
    expected = [np.sqrt(2) / 6 * np.exp(-g / 2) * special.eval_laguerre(j, g) for j in range(12)]
    np.testing.assert_allclose(
        LaguerreGauss(count=12, width_px=6).planes(8, 11), expected, atol=1e-12
    )


def test_square_and_gabor_channels_pass_their_octaves():
    f = np.fft.rfftfreq(256)
    square = np.abs(np.fft.rfft2(Square().planes(256, 256)))[:, 0]
    gabor = np.abs(np.fft.rfft2(Gabor(angles=1, phases=1).planes(256, 256)))[:, 0]
    for band, low in enumerate([1 / 8, 1 / 16, 1 / 32, 1 / 64]):
        np.testing.assert_allclose(square[band], (low <= f) & (f < 2 * low), atol=1e-9)
        at_edges = gabor[band, [round(256 * low), round(512 * low)]] / gabor[band].max()
        np.testing.assert_allclose(at_edges, 0.5, atol=0.02)


def test_npwe_st_responds_to_browsing_speed():
    signal = Gaussian(amplitude=6, fwhm_mm=2.4, fwhm_slices=1).render(Sampling((8, 12, 12), 1.0))
    absent, present = np.random.default_rng(1).normal(1000, 3, (2, 300, 8, 12, 12))
    slow, fast = (
        observers.evaluate(
            "npwe_st",
            absent,
            present + signal,
            signal=signal,
            sight=Sight(
                (900, 1100), 1000, viewing=Viewing(slices_per_s=s), vision=Vision(masking=False)
            ),
        ).figures["d_prime"]
        for s in (5, 1000)
    )
    assert 0 < fast < 0.7 * slow


def diaz_percent_correct(observer):
    """Exactly, for his Table 1: in white noise d' is the norm of the signal's projection."""
    shape = (1, 400, 400)
    signal = Gaussian(amplitude=6, fwhm_mm=19).render(Sampling(shape, 1.0))
    response = OBSERVERS.parse(observer).templates(Scene(shape, signal)).apply(signal[None])
    return 100 * stats.norm.cdf(np.linalg.norm(response) / 28 / np.sqrt(2))


@pytest.mark.parametrize(("kind", "paper"), [("cho", 98.0), ("fco", 98.2)])
@pytest.mark.parametrize("preset", ["dog_l", "dog_h"])
def test_diaz_table_1_in_the_limit_of_many_cases(kind, preset, paper):
    observer = {"kind": kind, "channels": {"kind": "dog", "preset": preset}}
    assert diaz_percent_correct(observer) == pytest.approx(paper, abs=0.4)


def test_named_eye_filters_match_an_independent_computation(shared):
    text = (shared / "reference/vision/diaz_npwe_analytic.csv").read_text()
    rows = [r for r in csv.DictReader(text.splitlines()) if r["pixels_per_degree"] in ("18", "90")]
    assert len(rows) == 8
    for row in rows:
        eye = {f"eye_{key}": float(row[key]) for key in "abg"}
        if row["eye_filter"] in ("Burgess", "Eckstein"):
            eye = {"eye": row["eye_filter"].lower()}
        observer = {"kind": "npwe", "pixels_per_degree": float(row["pixels_per_degree"]), **eye}
        assert diaz_percent_correct(observer) == pytest.approx(float(row["PC"]), abs=0.01)

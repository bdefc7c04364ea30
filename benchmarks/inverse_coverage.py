"""Check searches, thresholds and calibrations against known answers, over many seeds.

python benchmarks/inverse_coverage.py [--seeds 100]

The observer is a matched filter in white noise, whose d' is the signal's norm over the noise.
"""

import argparse
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

import cluster
from sweep.calibrate import fit
from sweep.optimize import search

NORM = 10 * math.sqrt(math.pi) * 2 / math.sqrt(8 * math.log(2))
NEEDED = math.sqrt(2) * ndtri(0.85)


def study(seed: int, sd: float = 0, amplitude: float = 10, **sections: Any) -> dict[str, Any]:
    """Return a study of 400 cases."""
    return {
        "seed": seed,
        "images": {"generate": "white", "count": 400, "shape": [9, 9], "sd": sd, "pixel_mm": 1},
        "signal": {"shape": "gaussian", "fwhm_mm": 2, "amplitude": amplitude},
        "observers": {"reader": {"kind": "npw"}},
    } | sections


def no_lesion(seed: int, **where: Any) -> dict[str, float]:
    """Search where every design has an AUC of 0.5."""
    reader = {"kind": "cho", "channels": {"kind": "laguerre_gauss", "count": 3}}
    space = {"observers.reader.channels.width_px": {"from": 2, "to": 20}}
    space |= {"acquisition.noise_level": {"from": 0, "to": 30}}
    question = {"maximize": "auc", "trials": 24, "batch": 8, "space": space}
    best = search(study(seed, 10, 0, observers={"reader": reader}, optimize=question), **where)
    return {
        "no lesion: the search's own AUC": best["search_auc"],
        "no lesion: the reported AUC": best["auc"],
        "no lesion: its interval covers": best["auc_low"] <= 0.5 <= best["auc_high"],
        "no lesion: an axis gets an optimum": np.mean(
            [a["resolved"] for a in best["axes"].values()]
        ),
    }


def threshold(seed: int, **where: Any) -> dict[str, float]:
    """Find the amplitude that is needed in a background of SD 8, with and without added noise."""
    question = {"threshold": "auc = 0.85", "relative_to": {"acquisition.noise_level": 0}}
    question["space"] = {"signal.amplitude": {"from": 1, "to": 60, "scale": "log"}}
    grid = {"acquisition.noise_level": [0, 6]}
    row = search(study(seed, 8, grid=grid, optimize=question), **where)["thresholds"][1]
    exact = 10 * NEEDED * math.hypot(8, 6) / NORM
    return {
        "threshold: over the exact one": row["signal_amplitude"] / exact,
        "threshold: covers": row["signal_amplitude_low"] <= exact <= row["signal_amplitude_high"],
        "ratio of two: covers": row["ratio_low"] <= math.hypot(8, 6) / 8 <= row["ratio_high"],
    }


def calibration(seed: int, **where: Any) -> dict[str, float]:
    """Fit simulated readers with an internal noise of 2, from 600 trials at three amplitudes."""
    amplitudes, random = [6, 10, 14], np.random.default_rng(seed)
    humans = [
        {"amplitude": a, "trials": 600, "correct": random.binomial(600, ndtr(d_prime / 6**0.5))}
        for a, d_prime in zip(amplitudes, NORM * np.array(amplitudes) / 80, strict=True)
    ]
    found = fit(study(seed, 8, grid={"signal.amplitude": amplitudes}), humans, **where)["fits"][0]
    return {
        "internal noise of 2: fitted": found["value"],
        "internal noise: covers": found["low"] <= 2 <= found["high"],
        "internal noise: called a poor fit": found["p_value"] < 0.05,
    }


def main() -> None:
    """Print each figure's mean over the seeds, with its standard error."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds = range(1, parser.parse_args().seeds + 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with cluster.connect(cluster.describe(1), folder / "scratch") as client:
            for check in (calibration, threshold, no_lesion):
                runs = [check(s, out=folder / f"{check.__name__}{s}", client=client) for s in seeds]
                for figure in runs[0]:
                    values = np.array([run[figure] for run in runs], float)
                    error = values.std(ddof=1) / math.sqrt(len(values))
                    print(f"{figure:36} {values.mean():.3f} ± {error:.3f}", flush=True)


if __name__ == "__main__":
    main()

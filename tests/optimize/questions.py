"""Small studies whose answers have a closed form."""

import math

from scipy.special import ndtri

SIGNAL = {"shape": "gaussian", "fwhm_mm": 2, "amplitude": 10}
NORM = 10 * math.sqrt(math.pi) * 2 / math.sqrt(8 * math.log(2))
"""Of that signal on 1 mm pixels. A matched filter in white noise has d' = NORM / noise."""
NOISE = {"acquisition.noise_level": {"from": 1, "to": 100}}


def d_prime_of(auc):
    return math.sqrt(2) * ndtri(auc)


def study(count=400, sd=0, **sections):
    images = {"generate": "white", "count": count, "shape": [9, 9], "sd": sd, "pixel_mm": 1}
    return {"images": images, "signal": SIGNAL, "observers": {"mf": {"kind": "npw"}}} | sections


def noise_limit(count=400, **options):
    question = {"maximize": "acquisition.noise_level", "subject_to": ["auc >= 0.85"]}
    return study(
        count, optimize=question | {"trials": 8, "ranges": False, "space": NOISE} | options
    )

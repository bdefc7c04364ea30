"""Mean glandular dose, by following photons through a layered slab."""

import functools

import numpy as np

from observers.draws import generator
from observers.imaging.tomosynthesis.beam import Beam
from observers.imaging.tomosynthesis.geometry import Arc
from observers.imaging.tomosynthesis.tissues import COMPOSITIONS, attenuation
from observers.settings import Array

PHOTONS = 100_000
SHELL_MM = 5.0
"""The fat above and below the glandular core, as in Dance's model breast."""
ELECTRON_KEV = 511.0
MGY_PER_KEV_PER_GRAM = 1.602177e-10


def _compton_cosines(kev: Array, random: np.random.Generator) -> Array:
    """Draw scattering angles from the Klein-Nishina cross section, by rejection."""
    cosines = np.empty(len(kev))
    waiting = np.arange(len(kev))
    while len(waiting):
        cosines[waiting] = c = random.uniform(-1, 1, len(waiting))
        kept = 1 / (1 + kev[waiting] / ELECTRON_KEV * (1 - c))
        waiting = waiting[2 * random.random(len(c)) > kept**2 * (kept + 1 / kept - 1 + c**2)]
    return cosines


@functools.lru_cache(maxsize=256)
def dose_per_kerma(beam: Beam, arc: Arc, thickness_mm: float, gland_fraction: float) -> float:
    """Return the mean glandular dose for 1 mGy of incident air kerma, in mGy.

    The breast is a wide slab: a mixed core between two layers of fat. Photons are absorbed or
    Compton scattered, and electrons stop where they start. Coherent scatter, which leaves no
    energy and turns a photon little, is left out. The draws are fixed, so the result is too.
    """
    grid = np.geomspace(1, 51, 160)
    tables = {
        (tissue, kind): np.log(attenuation(tissue, grid, kind))
        for tissue in ("fat", "gland")
        for kind in ("photo", "incoh")
    }
    shell = min(SHELL_MM, thickness_mm / 4)
    random = generator(0, "glandular dose")
    quantiles = (np.arange(PHOTONS) + 0.5) / PHOTONS
    kev = beam.kev[np.searchsorted(np.cumsum(beam.share), quantiles)]
    y, z = arc.sources[np.arange(PHOTONS) % arc.views].T
    height = z - thickness_mm
    down = height / np.hypot(y, height)
    weight = down * (arc.kerma_distance_mm(thickness_mm) / np.hypot(y, height)) ** 2
    depth = np.zeros(PHOTONS)
    deposited_kev = 0.0
    while len(kev):
        mu = {key: np.exp(np.interp(np.log(kev), np.log(grid), v)) for key, v in tables.items()}
        # Steps are drawn as in pure gland; in lighter tissue some collisions then do nothing.
        densest = mu["gland", "photo"] + mu["gland", "incoh"]
        depth = depth + down * random.exponential(1 / densest)
        core = (depth > shell) & (depth < thickness_mm - shell)
        cosine = _compton_cosines(kev, random)
        scattered = kev / (1 + kev / ELECTRON_KEV * (1 - cosine))
        # What pure gland would absorb here, thinned by the spread of the cone.
        absorbed = (mu["gland", "photo"] * kev + mu["gland", "incoh"] * (kev - scattered)) / densest
        deposited_kev += np.sum((weight * absorbed / (1 + depth / height) ** 2)[core])

        gland = gland_fraction * core
        photo, compton = (
            (gland * mu["gland", kind] + (1 - gland) * mu["fat", kind]) / densest
            for kind in ("photo", "incoh")
        )
        event = random.random(len(kev))
        turned = event < compton
        aside = np.sqrt((1 - down**2) * (1 - cosine**2)) * np.cos(np.pi * random.random(len(kev)))
        down = np.where(turned, np.clip(down * cosine + aside, -1, 1), down)
        kev = np.where(turned, scattered, kev)
        alive = (turned | (event > compton + photo)) & (depth > 0) & (depth < thickness_mm)
        kev, down, depth, weight, height = (a[alive] for a in (kev, down, depth, weight, height))
    grams_per_mm2 = COMPOSITIONS["gland"][0] / 1000 * (thickness_mm - 2 * shell)
    kev_per_gram = deposited_kev / PHOTONS * beam.photons_per_mm2_mgy / grams_per_mm2
    return float(kev_per_gram * MGY_PER_KEV_PER_GRAM)

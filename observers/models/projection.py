"""Many sets of templates applied in one pass over the images."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from observers.geometry import as_stacks, plane_offsets
from observers.models.templates import Templates
from observers.settings import Array

_CACHE_VALUES = 2**17
_BLOCK_VALUES = 2**21
_FEW_CHANNELS, _MANY_CHANNELS = 6, 40


def project(sets: Sequence[Templates], cases: Array) -> list[Array]:
    """Return what `apply` returns for each set, faster and with no float64 copy of the cases."""
    stacks = as_stacks(cases)
    alike: dict[tuple[range, bool], list[int]] = defaultdict(list)
    for number, templates in enumerate(sets):
        if templates.weights.shape[-2:] != stacks.shape[2:]:
            plane = templates.weights.shape[-2:]
            raise ValueError(f"cases {stacks.shape} must end in {plane}; crop them")
        alike[templates.slices, templates.per_slice].append(number)

    features: dict[int, Array] = {}
    for (slices, per_slice), numbers in alike.items():
        weights = [sets[number].weights for number in numbers]
        product = _product(weights, len(stacks) * len(slices) if per_slice else 0)
        run = stacks[:, slices.start : slices.stop]
        step = max(_BLOCK_VALUES // run[0].size, 1)
        outputs = np.concatenate(
            [
                product(np.asarray(run[i : i + step], np.float64).reshape(-1, weights[0][0].size))
                for i in range(0, len(run), step)
            ]
        )
        parts = np.split(outputs, np.cumsum([len(w) for w in weights])[:-1], axis=1)
        for number, part in zip(numbers, parts, strict=True):
            features[number] = part.reshape(len(run), *sets[number].feature_shape)
    return [features[number] for number in range(len(sets))]


def _product(weights: list[Array], planes: int) -> Callable[[Array], Array]:
    """Choose how to multiply (image, pixel) by all the weights, given how many planes will come."""
    flat = [w.reshape(len(w), -1) for w in weights]
    channels = sum(map(len, flat))
    if channels >= _MANY_CHANNELS and planes >= _MANY_CHANNELS:
        # If one mixture with unrelated coefficients is symmetric, every channel is.
        mixture = np.zeros(flat[0].shape[1])
        for i, w in enumerate(flat):
            mixture += np.cos(np.arange(len(w)) + 0.37 * i) @ w
        for label, first in _symmetries(*weights[0].shape[1:]):
            if np.abs(mixture - mixture[first][label]).max() <= 1e-9 * np.abs(mixture).max():
                shared = np.concatenate([w[:, first] for w in flat])
                return lambda images: _sum_alike(images, label, len(first)) @ shared.T
    joined = np.concatenate(flat)
    if channels <= _FEW_CHANNELS and joined.shape[1] >= 4096:
        return lambda images: _one_by_one(images, joined)
    return lambda images: images @ joined.T


def _one_by_one(images: Array, weights: Array) -> Array:
    """A matrix product first copies the images, which costs more than a few passes in cache."""
    step = max(_CACHE_VALUES // images.shape[1], 4)
    blocks = (images[i : i + step] @ weights[:, :, None] for i in range(0, len(images), step))
    return np.concatenate([block[..., 0].T for block in blocks])


@functools.lru_cache(maxsize=4)
def _symmetries(rows: int, cols: int) -> list[tuple[Array, Array]]:
    """Label the pixels by ring, then by mirror image; give one pixel of each label too."""
    y, x = plane_offsets(rows, cols)
    found = []
    for key in (y**2 + x**2, np.abs(y) * 2 * cols + np.abs(x)):
        _, first, label = np.unique(key.ravel(), return_index=True, return_inverse=True)
        found.append((label, first))
    return found


def _sum_alike(images: Array, label: Array, labels: int) -> Array:
    """Sum each image's pixels by label. Pixels opposite each other always share one."""
    half, odd = divmod(images.shape[1], 2)
    sums, near = np.empty((len(images), labels)), label[:half]
    for image, total in zip(images, sums, strict=True):
        total[:] = np.bincount(near, image[:half] + image[: -half - 1 : -1], labels)
    if odd:
        sums[:, label[half]] += images[:, half]
    return sums

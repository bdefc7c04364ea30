"""Linear templates: all that an observer takes from an image."""

from dataclasses import dataclass

import numpy as np

from observers.geometry import as_stacks
from observers.settings import Array, SettingError

_DEPENDENT = 1e-9
_ROUNDS_TO_ZERO = 1e-13


@dataclass(frozen=True, eq=False)
class Templates:
    """Weights on a case's pixels. Their outputs, the features, are (case, slice, channel).

    Weights of shape (channel, row, col) are applied to each slice in `slices`. Weights of shape
    (channel, slice, row, col) are applied once to that run of slices, as if it were one slice.
    """

    weights: Array
    slices: range
    defined: Array | None = None
    """(channel as defined, channel): recovers the channels that were orthogonalised."""
    noise_variance: Array | None = None
    """Of the observer's own noise in each channel as defined."""

    @property
    def per_slice(self) -> bool:
        """Return whether each slice gets features of its own."""
        return self.weights.ndim == 3

    @property
    def feature_shape(self) -> tuple[int, int]:
        """Return the (slice, channel) shape of one case's features."""
        return (len(self.slices) if self.per_slice else 1, len(self.weights))

    def apply(self, cases: Array) -> Array:
        """Return the features of (case, [slice,] row, col) in float64."""
        run = as_stacks(cases)[:, self.slices.start : self.slices.stop]
        if run.shape[2:] != self.weights.shape[-2:]:
            raise ValueError(f"cases {run.shape} must end in {self.weights.shape[-2:]}; crop them")
        flat = self.weights.reshape(len(self.weights), -1)
        features = run.reshape(-1, flat.shape[1]) @ flat.T
        return features.reshape(len(run), *self.feature_shape)

    def combine(self, weights: Array) -> Array:
        """Return the one (slice, row, col) template, over `slices`, that these weights make."""
        combined = np.tensordot(weights, self.weights, 1)
        return combined if self.per_slice else combined[0]


def orthonormal(channels: Array, slices: range, noise_variance: Array | None = None) -> Templates:
    """Return templates that span the same space as `channels`, without the dependent ones.

    A Hotelling observer scores alike in any basis, and in this one its covariance is as well
    conditioned as the images allow.
    """
    flat = channels.reshape(len(channels), -1)
    norms = np.sqrt(np.einsum("cp,cp->c", flat, flat))
    if not norms.any():
        raise SettingError("channels", "are zero everywhere on images of this size; change them")
    kept = norms > _ROUNDS_TO_ZERO * norms.max()
    unit = flat[kept] / norms[kept, None]
    # The Gram matrix is far quicker than an SVD. Near singular, it needs a second pass.
    variances, directions = np.linalg.eigh(unit @ unit.T)
    if variances[0] > 1e-11:
        basis = (directions / np.sqrt(variances)).T @ unit
        if variances[0] < 1e-4:
            variances, directions = np.linalg.eigh(basis @ basis.T)
            basis = (directions / np.sqrt(variances)).T @ basis
    else:
        vectors, sizes, _ = np.linalg.svd(unit.T, full_matrices=False)
        basis = np.ascontiguousarray(vectors[:, sizes > _DEPENDENT * sizes[0]].T)
    if noise_variance is not None:
        noise_variance = noise_variance[kept] / norms[kept] ** 2
    return Templates(basis.reshape(-1, *channels.shape[1:]), slices, unit @ basis.T, noise_variance)

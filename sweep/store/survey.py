"""One pass over a store's cases: checks, a checksum for each, and their mean and variance."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from observers.settings import Array
from sweep.errors import StoreError
from sweep.store.chunks import refuse_holes_in_shards
from sweep.store.layout import Cases, Layout
from sweep.store.reading import checksums, read_cases


@dataclass(frozen=True, eq=False)
class Summary:
    """The checksum, mean and variance of each case in a block."""

    checksums: Array
    means: Array
    variances: Array


def summarize(block: Array, first: int = 0) -> Summary:
    """Summarize cases, the first of which has index `first`; refuse NaN and infinity."""
    pixels = block.reshape(len(block), -1)
    means, variances = np.empty((2, len(block)))
    step = max(1, 2**17 // pixels.shape[1])
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(block), step):
            part = slice(start, start + step)
            values = pixels[part].astype(np.float64)
            means[part] = values.mean(axis=1)
            values -= means[part, None]
            variances[part] = np.einsum("cp,cp->c", values, values) / pixels.shape[1]
    if not (finite := np.isfinite(variances)).all():
        raise StoreError(
            f"case {first + finite.argmin()} holds NaN or infinite pixels; replace them or "
            "leave the case out"
        )
    return Summary(checksums(block), means, variances)


class RunningSummary:
    """Summarizes one case that is too large to hold, from runs of its slices."""

    def __init__(self) -> None:
        self._hash = xxhash.xxh3_64()
        self._planes: list[Summary] = []

    def add(self, slab: Array) -> None:
        """Take the next slices."""
        self._hash.update(np.ascontiguousarray(slab, slab.dtype.newbyteorder("<")).data)
        self._planes.append(summarize(slab))

    def result(self) -> Summary:
        """Return what `summarize` would give for the whole case."""
        means = np.concatenate([planes.means for planes in self._planes])
        within = np.concatenate([planes.variances for planes in self._planes]).mean()
        checksum = np.array([self._hash.intdigest()], np.uint64)
        return Summary(checksum, means.mean(keepdims=True), np.array([within + means.var()]))


def survey_block(cases: Cases, indices: range, allow_missing: bool) -> Summary:
    """Read, check and summarize one block of a store."""
    block = read_cases(cases, indices)
    if not allow_missing:
        refuse_holes_in_shards(cases, indices, block)
    try:
        return summarize(block, indices.start)
    except StoreError as error:
        raise StoreError(f"store {cases.location}: '{cases.name}' {error}") from None


@dataclass(frozen=True, eq=False)
class Survey:
    """What a pass over a store found. It holds while the store's files keep `fingerprint`."""

    fingerprint: str
    checksums: dict[str, Array]
    mean: float
    """Of all pixels of `absent`, as is the variance."""
    variance: float

    @classmethod
    def combine(cls, fingerprint: str, blocks: dict[str, Sequence[Summary]]) -> "Survey":
        """Join each array's block summaries, given in order. Block sizes do not matter."""
        means = np.concatenate([block.means for block in blocks["absent"]])
        variances = np.concatenate([block.variances for block in blocks["absent"]])
        sums = {name: np.concatenate([b.checksums for b in got]) for name, got in blocks.items()}
        return cls(fingerprint, sums, float(means.mean()), float(variances.mean() + means.var()))

    def to_json(self) -> dict[str, Any]:
        """Return the form in which a survey is saved."""
        sums = {
            name: base64.b64encode(values.astype("<u8").tobytes()).decode()
            for name, values in self.checksums.items()
        }
        return vars(self) | {"checksums": sums}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Survey":
        """Read what `to_json` gave."""
        sums = {
            name: np.frombuffer(base64.b64decode(text), "<u8")
            for name, text in saved["checksums"].items()
        }
        return cls(saved["fingerprint"], sums, saved["mean"], saved["variance"])

    def content_hash(self, layout: Layout) -> str:
        """Name a store's pixels, groups and signal, whatever its path or chunking."""
        digest = hashlib.sha256()
        for name, cases in layout.arrays.items():
            digest.update(repr((name, cases.count, cases.shape, cases.dtype)).encode())
            digest.update(self.checksums[name].astype("<u8").tobytes())
        for name, labels in layout.groups.items():
            digest.update(f"{name}_group".encode() + labels.astype("<i8").tobytes())
        if layout.signal is not None:
            digest.update(b"signal" + layout.signal.astype("<f8").tobytes())
        return digest.hexdigest()[:32]

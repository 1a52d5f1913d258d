"""PCA through the Gram matrix. One decomposition serves every cumulative explained variance (CEV)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from histoflow.features.matrices import Matrix, column_blocks
from histoflow.numerics.gram import Gram
from histoflow.runtime.parallel import run_tasks

_VALUES_AT_ONCE = 2**23
_NOISE = 2e-7  # eigenvalues this far below the largest are float32 rounding


def weighted_mean(matrix: Matrix, weights: np.ndarray) -> np.ndarray:
    means = [np.average(matrix[:, columns], axis=0, weights=weights) for columns in column_blocks(matrix)]
    return np.concatenate(means).astype(np.float32)


@dataclass(frozen=True)
class Projection:
    """Scaling and PCA as plain weights, which need no training rows."""

    mean: np.ndarray
    loadings: np.ndarray
    offset: np.ndarray

    def transform(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.loadings - self.offset


def project(projections: Sequence[Projection], matrices: Sequence[Matrix]) -> np.ndarray:
    """Each matrix's components, side by side. Only the result is ever whole in memory."""
    rows, widths = np.arange(matrices[0].shape[0]), [len(projection.offset) for projection in projections]
    joined = np.empty((len(rows), sum(widths)), np.float32)
    blocks = list(zip(projections, matrices, np.hsplit(joined, np.cumsum(widths)[:-1]), strict=True))

    def fill(chunk: np.ndarray) -> None:
        for projection, matrix, components in blocks:
            components[chunk] = projection.transform(matrix[chunk][:, :])

    widest = max(matrix.shape[1] for matrix in matrices)
    run_tasks(fill, np.array_split(rows, 1 + len(rows) * widest // _VALUES_AT_ONCE), local=True)
    return joined


@dataclass(frozen=True)
class Spectrum:
    variances: np.ndarray  # of the components, largest first
    one_short: bool = False  # the paper's code keeps one component fewer than reaches the CEV

    def count(self, cev: float) -> int:
        reached = np.cumsum(self.variances) >= (cev - 1e-9) * self.variances.sum()
        return max(1, int(reached.argmax()) + 1 - self.one_short)


@dataclass(frozen=True)
class Components:
    spectrum: Spectrum
    coefficients: np.ndarray  # basis rows by components
    offset: np.ndarray

    @classmethod
    def of(cls, gram: Gram, rows: np.ndarray | None = None, one_short: bool = False) -> "Components":
        """The principal components of the basis rows, or of some of them."""
        rows = gram.basis if rows is None else rows
        columns = np.searchsorted(gram.basis, rows)
        dots = gram.products.dots[np.ix_(rows, columns)].astype(np.float64)
        means = dots.mean(axis=0)
        values, vectors = np.linalg.eigh(dots - means - means[:, None] + means.mean())
        rank = min(int((values > max(_NOISE * values[-1], 1e-12)).sum()), len(gram.mean), len(rows) - 1)
        coefficients = np.zeros((len(gram.basis), max(rank, 1)), np.float32)
        if rank == 0:  # identical rows: one component that is always zero
            return cls(Spectrum(np.ones(1)), coefficients, np.zeros(1, np.float32))
        values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
        vectors = vectors - vectors.mean(axis=0)
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(rank)])
        coefficients[columns] = vectors / np.sqrt(values)
        offset = (means @ coefficients[columns]).astype(np.float32)
        return cls(Spectrum(values / (len(rows) - 1), one_short), coefficients, offset)

    def transform(self, dots: np.ndarray, count: int | None = None) -> np.ndarray:
        return dots @ self.coefficients[:, :count] - self.offset[:count]

    def projection(self, gram: Gram, count: int) -> Projection:
        return Projection(gram.mean, gram.loadings(self.coefficients[:, :count]), self.offset[:count])

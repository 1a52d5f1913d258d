"""Kernel classifiers: scikit-learn's SVM and its least-squares form, with Nyström's approximation for large sets."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from histoflow.numerics.gram import Products, basis_rows

KERNELS = ("rbf", "linear", "poly", "sigmoid")
# PCA leaves a new image's row shorter than a training image's, and this kernel sees only the angle between them.
ANGULAR = "angular"
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class KernelParams:
    kernel: str = "rbf"
    C: float = 5.0
    gamma: float = 1.0  # times scikit-learn's "scale"
    least_squares: bool = False


@dataclass(frozen=True)
class Dual:
    """A fitted classifier that reads dot products with its basis rows."""

    kernel: str
    gamma: float
    basis_norms: np.ndarray
    coefficients: np.ndarray  # a column for each pair of classes, or for each class
    intercepts: np.ndarray
    present: np.ndarray  # which classes it saw
    pairwise: bool

    def scores(self, products: Products) -> np.ndarray:
        values = _kernel(self.kernel, self.gamma, products, self.basis_norms) @ self.coefficients + self.intercepts
        scores = np.full((len(values), len(self.present)), -np.inf)
        if self.pairwise:
            # A class scores its worst margin against any other. One that wins every vote is the only positive one.
            count = int(self.present.sum())
            margins = np.full((len(values), count, count), np.inf)
            first, second = np.triu_indices(count, 1)
            margins[:, first, second], margins[:, second, first] = -values, values
            values = margins.min(axis=2)
        scores[:, self.present] = values
        return scores


@dataclass(frozen=True)
class KernelMachine:
    """The same, on rows with few enough features to keep."""

    vectors: np.ndarray
    dual: Dual

    def scores(self, rows: np.ndarray) -> np.ndarray:
        chunks = np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE)
        return np.vstack([self.dual.scores(_products(chunk, self.vectors)) for chunk in chunks])


def fit_machine(
    rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int, params: KernelParams
) -> KernelMachine:
    basis = basis_rows(labels)
    vectors = np.ascontiguousarray(rows if len(basis) == len(rows) else rows[basis])
    spread = float(np.einsum("ij,ij->i", rows, rows).mean() - rows.shape[1] * rows.mean(dtype=np.float64) ** 2)
    if params.least_squares:
        return KernelMachine(vectors, _fit_least_squares(rows, vectors, spread, labels, weights, n_classes, params))
    products = _products(vectors if len(basis) == len(rows) else rows, vectors)
    return KernelMachine(vectors, fit_dual(products, basis, spread, labels, weights, n_classes, params))


def _fit_least_squares(
    rows: np.ndarray,
    vectors: np.ndarray,
    spread: float,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    params: KernelParams,
) -> Dual:
    """Exact when every row is a vector. Otherwise the rows pass in chunks, so memory doesn't grow with them."""
    gamma, among = params.gamma / (spread or 1.0), _products(vectors, vectors)
    present, costs = np.bincount(labels, minlength=n_classes) > 0, params.C * weights
    targets = 2 * ((labels[:, None] == np.flatnonzero(present)) - 1 / present.sum())
    basis_kernel = _kernel(params.kernel, gamma, among, among.norms)
    if len(vectors) == len(rows):
        coefficients = np.linalg.solve(basis_kernel + np.diag(1 / costs), targets)
    else:
        to_features = _nystrom(basis_kernel, params.kernel)

        def features(chunk: np.ndarray) -> np.ndarray:
            return _kernel(params.kernel, gamma, _products(rows[chunk], vectors), among.norms) @ to_features

        chunks = np.array_split(np.arange(len(rows)), 1 + len(rows) // _ROWS_AT_ONCE)
        coefficients = to_features @ _ridge((features(chunk), targets[chunk], costs[chunk]) for chunk in chunks)
    return Dual(params.kernel, gamma, among.norms, coefficients, np.zeros(present.sum()), present, pairwise=False)


def fit_dual(
    products: Products,
    basis: np.ndarray,
    spread: float,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    params: KernelParams,
) -> Dual:
    """An SVM for each pair of classes. Exact when every row is a basis row."""
    gamma, norms = params.gamma / (spread or 1.0), products.norms[basis]
    present = np.bincount(labels, minlength=n_classes) > 0
    classes, costs = np.flatnonzero(present), params.C * weights
    if len(classes) == 1:
        return Dual(params.kernel, gamma, norms, np.zeros((len(basis), 1)), np.zeros(1), present, pairwise=False)
    kernel = _kernel(params.kernel, gamma, products, norms)
    to_features = None if len(basis) == len(labels) else _nystrom(kernel[basis], params.kernel)
    pairs = list(itertools.combinations(classes, 2))
    coefficients, intercepts = np.zeros((len(basis), len(pairs))), np.zeros(len(pairs))
    features = None if to_features is None else kernel @ to_features
    for column, pair in enumerate(pairs):
        rows = np.flatnonzero(np.isin(labels, pair))
        signs = np.where(labels[rows] == pair[1], 1.0, -1.0)
        if features is None:
            inside = kernel if len(pairs) == 1 else kernel[np.ix_(rows, rows)]
            coefficients[rows, column], intercepts[column] = _exact_svm(inside, signs, costs[rows])
        else:
            solution = _primal_svm(features[rows], signs, costs[rows])
            coefficients[:, column], intercepts[column] = to_features @ solution[:-1], solution[-1]
    return Dual(params.kernel, gamma, norms, coefficients, intercepts, present, pairwise=True)


def _products(rows: np.ndarray, vectors: np.ndarray) -> Products:
    return Products(rows @ vectors.T, np.einsum("ij,ij->i", rows, rows))


def _kernel(name: str, gamma: float, products: Products, basis_norms: np.ndarray) -> np.ndarray:
    if name == ANGULAR:
        # The RBF kernel, once every row has the basis rows' usual length.
        lengths = np.sqrt(products.norms, dtype=np.float32)[:, None], np.sqrt(basis_norms, dtype=np.float32)
        values = products.dots / np.maximum(lengths[0], 1e-9) / np.maximum(lengths[1], 1e-9)
        values -= 1
        values *= np.float32(2 * gamma * basis_norms.mean())
        return np.exp(values, out=values)
    values = products.dots * np.float32(gamma)
    if name == "rbf":
        values *= 2
        values -= (gamma * products.norms[:, None]).astype(np.float32)
        values -= (gamma * basis_norms).astype(np.float32)
        return np.exp(values, out=values)
    # The linear kernel is scaled by gamma too, so that one range of C suits all four.
    return {"linear": lambda: values, "poly": lambda: values**3, "sigmoid": lambda: np.tanh(values)}[name]()


def _exact_svm(kernel: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, float]:
    import sklearn.svm  # here, since predicting does without it

    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        svm = sklearn.svm.SVC(kernel="precomputed", C=1.0, random_state=0).fit(kernel, signs, sample_weight=costs)
    coefficients = np.zeros(len(signs))
    coefficients[svm.support_] = svm.dual_coef_[0]
    return coefficients, float(svm.intercept_[0])


def _nystrom(basis_kernel: np.ndarray, name: str) -> np.ndarray:
    """A matrix that turns kernel values into features whose dot products give the kernel again."""
    if name != "sigmoid":  # the others are positive, so Cholesky's factor will do, at a tenth of the cost
        from scipy.linalg.lapack import dtrtri

        jitter = 1e-6 * float(np.trace(basis_kernel)) + 1e-12
        with contextlib.suppress(np.linalg.LinAlgError):  # rounding can still make it negative
            factor = np.linalg.cholesky(basis_kernel + jitter * np.eye(len(basis_kernel)))
            return dtrtri(factor.T)[0].astype(np.float32)
    values, vectors = np.linalg.eigh(basis_kernel.astype(np.float64))
    kept = values > 1e-6 * values[-1]
    return (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)


def _ridge(chunks: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> np.ndarray:
    """Each chunk has some rows' features, targets and costs."""
    normal, moments = np.zeros((1, 1)), np.zeros((1, 1))
    for features, targets, costs in chunks:
        root = np.sqrt(costs, dtype=np.float32)[:, None]
        weighted = features * root
        normal = normal + weighted.T @ weighted
        moments = moments + weighted.T @ (targets * root).astype(np.float32)
    return np.linalg.solve(normal + np.eye(len(normal)), moments)


def _primal_svm(features: np.ndarray, signs: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Squared hinge loss by Newton's method: ridge regression on the rows inside the margin (Chapelle, 2007)."""
    features = np.column_stack([features, np.ones(len(features), np.float32)])
    inside = np.ones(len(signs), bool)
    for _ in range(25):
        solution = _ridge([(features[inside], signs[inside, None], 2 * costs[inside])])[:, 0]
        inside, before = signs * (features @ solution.astype(np.float32)) < 1, inside
        if (inside != before).sum() <= len(signs) // 1000 or not inside.any():
            break
    return solution

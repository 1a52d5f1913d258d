"""PCA on each block of features, then one kernel classifier on all their components.

Preparing (scaling, Gram matrices, decompositions) is costly and done once. Fitting is cheap, and trials repeat it.
"""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from histoflow.features.blocks import Block, Features
from histoflow.features.matrices import Matrix
from histoflow.features.recipe import FeatureRecipe
from histoflow.features.samples import Samples
from histoflow.methods.balance import rebalance
from histoflow.numerics.gram import Gram, Products, basis_rows
from histoflow.numerics.kernels import KernelMachine, KernelParams, fit_machine
from histoflow.numerics.pca import Components, Projection, Spectrum, project, weighted_mean
from histoflow.runtime.parallel import run_tasks
from histoflow.selection.inner import InnerFolds
from histoflow.selection.splits import Split


@dataclass(frozen=True)
class Hyperparameters:
    cevs: dict[int, float]  # the blocks in use, by position
    kernel: KernelParams
    balance: str
    seed: int
    equalise: bool = False  # give each block the same variance, whatever its width

    def fit(self, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, n_classes: int) -> KernelMachine:
        return fit_machine(*rebalance(rows, labels, groups, self.balance, self.seed), n_classes, self.kernel)

    def scores_from_subsets(
        self, rows: np.ndarray, train: Samples, subsets: list[np.ndarray], unseen: np.ndarray
    ) -> list[np.ndarray]:
        """The scores of `unseen` rows, by a classifier of each subset of the training rows."""
        machines = (self.fit(rows[own], train.labels[own], train.groups[own], train.n_classes) for own in subsets)
        return [machine.scores(unseen) for machine in machines]

    def weight(self, spread: float) -> np.float32:
        return np.float32((spread or 1.0) ** -0.5 if self.equalise else 1.0)


@dataclass(frozen=True)
class _Projected:
    spectrum: Spectrum
    train: np.ndarray
    test: np.ndarray
    spread: float


@dataclass(frozen=True)
class InnerScorer:
    """Every block's components in every inner fold. It is all that a trial needs."""

    inner: InnerFolds
    folds: list[list[_Projected]]

    def __call__(self, chosen: Hyperparameters, fold: int) -> np.ndarray:
        train, test = [], []
        for block, cev in chosen.cevs.items():
            projected = self.folds[fold][block]
            count, weight = projected.spectrum.count(cev), chosen.weight(projected.spread)
            train.append(projected.train[:, :count] * weight)
            test.append(projected.test[:, :count] * weight)
        rows = self.inner.splits[fold].train
        machine = chosen.fit(np.hstack(train), self.inner.labels[rows], self.inner.groups[rows], self.inner.n_classes)
        return machine.scores(np.hstack(test))

    def held_out(self, chosen: Hyperparameters) -> np.ndarray:
        return self.inner.cross_fit(functools.partial(self, chosen))


@dataclass(frozen=True)
class KernelPredictor:
    blocks: tuple[Block, ...]
    projections: tuple[Projection, ...]
    machine: KernelMachine

    @property
    def recipes(self) -> list[FeatureRecipe]:
        return [recipe for block in self.blocks for recipe in block.recipes]

    def coordinates(self, features: Features) -> np.ndarray:
        return project(self.projections, [block.read(features) for block in self.blocks])

    def scores(self, features: Features) -> np.ndarray:
        return self.machine.scores(self.coordinates(features))

    def centred_on(self, features: Features, weights: np.ndarray) -> "KernelPredictor":
        means = (weighted_mean(block.read(features), weights) for block in self.blocks)
        projections = (replace(each, mean=mean) for each, mean in zip(self.projections, means, strict=True))
        return replace(self, projections=tuple(projections))


@dataclass(frozen=True)
class Prepared:
    grams: list[Gram]
    components: list[Components]

    @classmethod
    def of(
        cls, matrices: Sequence[Matrix], labels: np.ndarray, one_short: bool = False, shifts: Sequence[Matrix] = ()
    ) -> "Prepared":
        """`shifts`, if given, has a matrix for each block, along whose principal directions it is shrunk."""
        basis = basis_rows(labels)
        grams = [Gram.of(matrix, basis, shifts=own) for matrix, own in itertools.zip_longest(matrices, shifts)]
        return cls(grams, run_tasks(lambda gram: Components.of(gram, one_short=one_short), grams, local=True))

    def scorer(self, inner: InnerFolds) -> InnerScorer:
        def project_fold(split: Split) -> list[_Projected]:
            fold = []
            for gram, whole in zip(self.grams, self.components, strict=True):
                pca = Components.of(gram, split.train, whole.spectrum.one_short)
                train, test = (pca.transform(gram.products.dots[rows]) for rows in (split.train, split.test))
                fold.append(_Projected(pca.spectrum, train, test, gram.spread))
            return fold

        inner = inner.within(self.grams[0].basis)
        return InnerScorer(inner, run_tasks(project_fold, inner.splits, local=True))

    def count(self, chosen: Hyperparameters, block: int) -> int:
        return self.components[block].spectrum.count(chosen.cevs[block])

    def coordinates(self, chosen: Hyperparameters, products: Sequence[Products] | None = None) -> np.ndarray:
        """The kept components of the prepared rows, or of other rows from their products with them."""
        products = products or [gram.products for gram in self.grams]
        return np.hstack(
            [
                self.components[block].transform(products[block].dots, self.count(chosen, block))
                * chosen.weight(self.grams[block].spread)
                for block in chosen.cevs
            ]
        )

    def projections(self, chosen: Hyperparameters) -> tuple[Projection, ...]:
        def projection(block: int) -> Projection:
            plain = self.components[block].projection(self.grams[block], self.count(chosen, block))
            weight, loadings = chosen.weight(self.grams[block].spread), plain.loadings
            loadings *= weight  # in place, since they can take a gigabyte
            return Projection(plain.mean, loadings, plain.offset * weight)

        return tuple(map(projection, chosen.cevs))


def cross_products(grams: Sequence[Gram], blocks: Sequence[Block], features: Features) -> list[Products]:
    """Other specimens' products with the training rows, block by block."""
    return [gram.cross(block.read(features)) for gram, block in zip(grams, blocks, strict=True)]

"""Channel statistics from many layers and two scales, PCA and a smooth kernel classifier."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from histoflow.datasets.manifest import Manifest
from histoflow.encoders.checkpoint import Checkpoint
from histoflow.features.blocks import Block
from histoflow.features.recipe import FeatureRecipe
from histoflow.features.samples import Samples
from histoflow.features.views import View
from histoflow.methods.base import MAIN, Fit, Method
from histoflow.methods.citations import cite
from histoflow.methods.findings import MethodReport, Tables
from histoflow.methods.invariance import INVARIANT
from histoflow.methods.pca_kernel import Hyperparameters, KernelPredictor, Prepared
from histoflow.methods.pooled.feature_set import FeatureSet
from histoflow.methods.pooled.options import PooledOptions
from histoflow.methods.pooled.report import settings_report
from histoflow.numerics.gram import basis_rows
from histoflow.numerics.kernels import ANGULAR, KernelParams
from histoflow.numerics.pca import project
from histoflow.selection.inner import InnerFolds
from histoflow.selection.one_standard_error import simplest_adequate
from histoflow.selection.tuner import Params, Problem

# A small gamma keeps the boundary between classes smooth, so that it can't wrap itself around single patients.
_DEFAULTS: Params = {"gamma_times_scale": 0.25, "cev_percent": 95}
_PCA_ROWS = 1300  # its cost is cubic in them, and more would hardly move the components
_COSTS = (5.0, 15.0, 50.0)  # C. Finer distinctions need a closer fit, and inner folds tell when


@dataclass(frozen=True, kw_only=True)
class PooledStatistics(Method):
    predictor_types = (KernelPredictor,)
    default_balance = "patients"
    default_stain = INVARIANT

    features: FeatureSet

    @classmethod
    def own_fields(cls, options: PooledOptions, manifest: Manifest) -> dict[str, Any]:
        return {"features": FeatureSet.of(options.preset, options.encoder)}

    @property
    def encoders(self) -> list[Checkpoint]:
        return list(self.features.networks)

    @property
    def variant(self) -> str:
        return self.features.name

    def fitted_settings(self, tables: dict[str, list[Params]]) -> Params:
        [used] = tables["settings"]
        own = {"C": used["C"], "gamma": used["gamma_times_scale"], "variance": used["cev_percent"] / 100}
        return super().fitted_settings(tables) | own

    def _blocks(self, view: View) -> list[Block]:
        return self.features.blocks(view, self.precision, self.image_side)

    def recipes(self, view: View) -> list[FeatureRecipe]:
        return [recipe for block in self._blocks(view) for recipe in block.recipes]

    def describe(self) -> str:
        chosen = "C, gamma and the explained variance were tuned" if self.trials else "C was chosen from 5, 15 and 50"
        return (
            f"{self.features.describe(self.input_size, self.image_side)} Each set of features was standardised, "
            f"reduced by PCA and given equal weight. A least-squares SVM {cite('suykens1999')} classified them, with "
            "an RBF kernel on feature vectors scaled to one length, whose gamma is given relative to scikit-learn's "
            f"'scale'. {chosen} on inner folds."
        )

    def report(self, final: Tables, folds: list[Tables]) -> MethodReport:
        return settings_report(final)

    def fit(self, train: Samples, inner: InnerFolds, seed: int) -> Fit:
        view = self.encode(train)
        blocks = self._blocks(view)
        stain = self.stain_shifts(train, view)
        shifts = [stain.read(block) for block in blocks] if stain else []
        matrices, sample = [block.read(train.features) for block in blocks], basis_rows(train.labels, _PCA_ROWS)
        prepared = Prepared.of([matrix[sample] for matrix in matrices], train.labels[sample], shifts=shifts)
        scorer = prepared.scorer(inner.take(sample))

        def hyperparameters(params: Params) -> Hyperparameters:
            kernel = KernelParams(ANGULAR, params["C"], params["gamma_times_scale"], least_squares=True)
            cevs = dict.fromkeys(range(len(blocks)), params["cev_percent"] / 100)
            return Hyperparameters(cevs, kernel, self.balance, seed, equalise=True)

        def trial_scores(params: Params, fold: int) -> np.ndarray:
            return scorer(hyperparameters(params), fold)

        candidates = [{"C": cost} | _DEFAULTS for cost in _COSTS]
        held_outs = [scorer.held_out(hyperparameters(params)) for params in candidates]
        best = simplest_adequate(held_outs, scorer.inner)
        params, held_out, searches = candidates[best], held_outs[best], []
        if self.trials:
            searches = [self.search(Problem("kernel", _space, params, scorer.inner, trial_scores), train, seed)]
            params = searches[0].chosen.params
            held_out = scorer.held_out(hyperparameters(params))
        chosen = hyperparameters(params)
        projections = prepared.projections(chosen)
        rows = project(projections, matrices)
        machine = chosen.fit(rows, train.labels, train.groups, train.n_classes)
        predictor = KernelPredictor(tuple(blocks), projections, machine)
        of_every_row = np.full((len(train), train.n_classes), np.nan)
        of_every_row[sample] = held_out

        @functools.lru_cache(maxsize=1)  # for `scores`, and then `refit`
        def coordinates(test: Samples) -> np.ndarray:
            return predictor.coordinates(test.features)

        def refit(subsets: list[np.ndarray], test: Samples) -> list[np.ndarray]:
            return chosen.scores_from_subsets(rows, train, subsets, coordinates(test))

        return Fit(
            self.recipes(view),
            lambda test: {MAIN: machine.scores(coordinates(test))},
            lambda: {MAIN: predictor},
            {MAIN: of_every_row},
            {"settings": [params]},
            searches,
            refit=refit,
            embeddings=rows,
        )


def _space(trial: Any) -> None:
    trial.suggest_float("C", 0.1, 100, log=True)
    trial.suggest_float("gamma_times_scale", 0.03, 3, log=True)
    trial.suggest_int("cev_percent", 50, 100, step=5)

"""The outer loop: fit on each training fold, predict its test fold, and fit the final model on everything."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from histoflow.datasets.duplicates import field_prints
from histoflow.datasets.manifest import Manifest
from histoflow.evaluation.embedding_map import EmbeddingMap
from histoflow.evaluation.learning_curve import SubsetResults
from histoflow.evaluation.protocols import Plan, label_numbers
from histoflow.features.samples import Samples
from histoflow.features.store import FeatureStore
from histoflow.imaging.restaining import OTHER_LAB
from histoflow.methods.base import MAIN, Fit, Method, with_overview
from histoflow.methods.colour import COLOUR_ONLY, ColourBaseline
from histoflow.methods.findings import Tables
from histoflow.models.bag_form import BagForm
from histoflow.models.classifier import Classifier, fingerprints
from histoflow.models.novelty import Novelty
from histoflow.models.scale import Scale
from histoflow.runtime.cache import cache_root
from histoflow.runtime.checkpoints import checkpointed
from histoflow.runtime.console import progress
from histoflow.runtime.files import digest, seed_of
from histoflow.runtime.parallel import run_tasks
from histoflow.selection.calibration import Answers, Calibration, calibrate
from histoflow.selection.inner import InnerFolds
from histoflow.selection.splits import Split
from histoflow.selection.tuner import Search

_CHECKED_IMAGES = 3
_RESTAINED_IMAGES = 240
_ROWS_AT_ONCE = 100_000  # over the folds that are fitted together, so that more cores need no more memory
NOT_RESTAINED = -1


@dataclass(frozen=True)
class FoldResult:
    answers: dict[str, Answers]
    flags: list[str]  # as `predict` would flag the test images
    tables: Tables
    diagnostics: Tables
    searches: list[Search]
    restained: np.ndarray | None = None  # each test image's class when restained, or NOT_RESTAINED
    subsets: SubsetResults | None = None
    embedding_map: EmbeddingMap | None = None  # of the first fold, which stands in where there is no final fit


@dataclass(frozen=True)
class FinalFit:
    classifiers: dict[str, Classifier]
    checked_rows: np.ndarray
    expected: dict[str, Answers]  # what those rows must get from the saved models
    tables: Tables
    searches: list[Search]
    embedding_map: EmbeddingMap | None


@dataclass(frozen=True)
class Procedure:
    """A method with its calibration: all that is repeated in each fold."""

    method: Method
    classes: tuple[str, ...]
    seed: int
    positive: int | None = None
    sensitivity: float | None = None
    scale: Scale | None = None
    least_side: float = 0.0
    bags: BagForm | None = None

    def fit(self, train: Samples, seed: int) -> tuple[Fit, dict[str, Calibration], InnerFolds]:
        inner = InnerFolds.stratified(
            train.labels, train.groups, train.scored, train.n_classes, seed, self.method.balance
        )
        if train.sites is not None:
            inner = inner.by_site(train.sites, train.scored, seed)
        fit = self.method.fit(train, inner, seed)
        calibrations = {
            name: calibrate(scores, inner, self.positive, self.sensitivity) for name, scores in fit.held_out.items()
        }
        return fit, calibrations, inner


@dataclass(frozen=True)
class _Extras:
    """What the report wants of a fold, beyond its scores."""

    restained: np.ndarray  # the rows to test again in other colours
    has_learning_curve: bool


def samples_of(manifest: Manifest, groups: np.ndarray) -> Samples:
    sites = manifest.table["site"]
    return Samples(
        FeatureStore(cache_root()),
        tuple(manifest.files()),
        manifest.thumbnails,
        np.arange(len(manifest.table)),
        label_numbers(manifest),
        len(manifest.classes),
        groups,
        manifest.is_original,
        pd.factorize(sites, sort=True)[0] if sites.nunique() > 1 else None,
    )


def cross_validate(
    procedure: Procedure, samples: Samples, plan: Plan, final: bool, aside: str = ""
) -> tuple[list[FoldResult], FinalFit | None]:
    """`aside` names a split that gives only a figure to set beside the headline, and so needs only scores."""
    label = f"Fitting {aside or 'folds'}"
    method = procedure.method
    shared: list[object] = []  # what a fold's result depends on beyond its own rows
    restained = np.zeros(len(samples), bool)
    # A slide's answer rests on all its tiles, and encoding them again would double the run.
    can_restain = samples.has_pixels and not samples.holds_bags
    if method.is_tested_restained and can_restain and plan.protocol != "paper" and not aside:
        restained = _to_restain(samples, plan)
    if method.shares_features:
        view = method.encode(samples)
        samples.take(np.flatnonzero(restained)).restained(OTHER_LAB).extract(method.unaugmented_recipes(view))
    if plan.protocol == "paper":
        with progress("Choosing on all images, as published", 1) as advance:
            method = method.before_splitting(samples, plan.splits, procedure.seed)
            advance(1)
        procedure = replace(procedure, method=method)
        shared = [samples.digest, *(split.test for split in plan.splits)]
    identity = digest(procedure, aside, *shared)
    extras = None if aside else _Extras(restained, has_learning_curve=plan.protocol != "paper")
    task = functools.partial(_fit_one, procedure, samples, identity, extras)
    # None is the final fit. It is the longest, so it starts first.
    tasks: list[Split | None] = [None, *plan.splits] if final else [*plan.splits]
    if method.trials:
        # Optuna stays in this process, and its trials are what runs in parallel.
        results = []
        with progress(label, len(tasks)) as advance:
            for split in tasks:
                results.append(task(split))
                advance(1)
    else:
        results = run_tasks(task, tasks, label, most_threads=max(2, _ROWS_AT_ONCE // len(samples)))
    folds = [result for result in results if isinstance(result, FoldResult)]
    return folds, next((result for result in results if isinstance(result, FinalFit)), None)


def _to_restain(samples: Samples, plan: Plan) -> np.ndarray:
    """As many test images of each class, since each class weighs the same in the score."""
    tested = np.unique(np.concatenate([split.test for split in plan.splits]))
    shuffled = tested[np.argsort(np.array(samples.hashes)[tested])]
    rank_in_class = pd.Series(samples.labels[shuffled]).groupby(samples.labels[shuffled]).cumcount().to_numpy()
    chosen = np.zeros(len(samples), bool)
    chosen[shuffled[np.argsort(rank_in_class, kind="stable")[:_RESTAINED_IMAGES]]] = True
    return chosen


def _fit_one(
    procedure: Procedure, samples: Samples, identity: str, extras: _Extras | None, split: Split | None
) -> FoldResult | FinalFit:
    if split is None:
        return _fit_final(procedure, samples)
    train, test = samples.take(split.train), samples.take(split.test)
    seed = seed_of(procedure.seed, split.repeat, split.fold)
    again = np.empty(0, int) if extras is None else np.flatnonzero(extras.restained[split.test])

    def compute() -> FoldResult:
        fit, calibrations, inner = procedure.fit(train, seed)
        test.extract(with_overview(fit.recipes))
        scores = fit.scores(test)
        if extras is None:
            return FoldResult(_answers(scores, calibrations), [""] * len(test), {}, {}, [])
        if train.has_pixels:
            scores[COLOUR_ONLY] = ColourBaseline.fit(train).scores(test.thumbnails)
        flags = Novelty.fit(train, inner, fit.recipes).flags(test.features, test.thumbnails)
        result = FoldResult(_answers(scores, calibrations), flags, fit.tables, fit.diagnose(test), fit.searches)
        if extras.has_learning_curve and fit.refit:
            subsets = SubsetResults.of(fit.refit, train, test, scores[MAIN], procedure.method.subset_draws, seed)
            result = replace(result, subsets=subsets)
        if (split.repeat, split.fold) == (0, 0):
            result = replace(result, embedding_map=EmbeddingMap.of(fit.embeddings, train))
        if not extras.restained.any():
            return result
        return replace(result, restained=_classes_when_restained(fit, calibrations[MAIN], test, again))

    key = digest(identity, seed, train.digest, test.keys, again, extras and extras.has_learning_curve)
    return checkpointed(samples.store.root, key, compute, [FoldResult])


def _classes_when_restained(fit: Fit, calibration: Calibration, test: Samples, rows: np.ndarray) -> np.ndarray:
    classes = np.full(len(test), NOT_RESTAINED)
    if len(rows):
        restained = test.take(rows).restained(OTHER_LAB)
        restained.extract(fit.recipes)
        classes[rows] = Answers.of(fit.scores(restained)[MAIN], calibration).predicted
    return classes


def _fit_final(procedure: Procedure, samples: Samples) -> FinalFit:
    fields = np.unique(field_prints(samples.thumbnails), axis=0)
    fit, calibrations, inner = procedure.fit(samples, seed_of(procedure.seed, "final"))
    files = np.unique(fingerprints(origin for file in samples.files for origin in file.origins))
    novelty = functools.cache(lambda recipe: Novelty.fit(samples, inner, [recipe]))
    colour = ColourBaseline.fit(samples) if samples.has_pixels else None
    class_shares = np.bincount(samples.labels, minlength=samples.n_classes) / len(samples)
    classifiers = {
        name: Classifier(
            procedure.classes,
            predictor,
            calibrations[name],
            novelty(predictor.recipes[0]),
            files,
            fields,
            procedure.scale,
            procedure.least_side,
            colour,
            tuple(class_shares.tolist()),
            bags=procedure.bags,
        )
        for name, predictor in fit.predictors().items()
    }
    rows = np.linspace(0, len(samples) - 1, _CHECKED_IMAGES).astype(int)
    checked = samples.take(rows)
    checked.extract(fit.recipes)
    expected, embedding_map = _answers(fit.scores(checked), calibrations), EmbeddingMap.of(fit.embeddings, samples)
    return FinalFit(classifiers, rows, expected, fit.tables, fit.searches, embedding_map)


def _answers(scores: dict[str, np.ndarray], calibrations: dict[str, Calibration]) -> dict[str, Answers]:
    names = sorted(scores, key=lambda name: name != MAIN)
    return {name: Answers.of(scores[name], calibrations.get(name, Calibration())) for name in names}

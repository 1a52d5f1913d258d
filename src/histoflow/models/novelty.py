"""Telling when an image is unlike those that a model was trained on."""

import math
from dataclasses import dataclass, replace

import numpy as np

from histoflow.features.blocks import Block, Features
from histoflow.features.recipe import FeatureRecipe
from histoflow.features.samples import Samples
from histoflow.imaging.quality import is_blank, is_grey, looks_like_he, looks_like_tissue
from histoflow.methods.base import overview_of, sharpness_of
from histoflow.models.flags import BLANK, BLURRED, GREY, NOT_HE, NOT_TISSUE, UNLIKE, USUAL_SHARE
from histoflow.numerics.gram import basis_rows
from histoflow.selection.inner import InnerFolds

_RIDGE = 0.3  # of each feature's variance: directions that training hardly varied in all count alike
_MOST_FEATURES = 1024
_BLUR_MARGIN = 0.85  # below the training images' first percentile of sharpness
_THUMBNAILS_JUDGED = 300


@dataclass(frozen=True)
class Novelty:
    """Mahalanobis distance from the training images, with a limit that held-out patients set."""

    block: Block
    mean: np.ndarray
    whitening: np.ndarray
    limit: float
    expects_he: bool
    stride: int = 1  # of a very wide block, only every such feature is read
    sharpness: FeatureRecipe | None = None
    least_sharpness: float = 0.0
    of_bags: bool = False  # a bag's thumbnail is a mosaic of what a mask already found to be tissue

    @classmethod
    def fit(cls, train: Samples, inner: InnerFolds, recipes: list[FeatureRecipe]) -> "Novelty":
        block, sharpness = overview_of(recipes), sharpness_of(recipes) if train.has_pixels else None
        train.extract([*block.recipes, *filter(None, [sharpness])])
        basis = basis_rows(train.labels)
        matrix = block.read(train.features)
        stride = math.ceil(matrix.shape[1] / _MOST_FEATURES)
        rows = matrix[basis][:, :][:, ::stride]

        distances = []
        for split in inner.within(basis).splits:
            known, unseen = (rows[np.searchsorted(basis, side)] for side in (split.train, split.test))
            distances.append(_distances(unseen, *_whiten(known)))
        limit = _limit(np.concatenate(distances)) if distances else np.inf
        expects_he = train.has_pixels and _is_he(train.take(basis).thumbnails)
        least = _least(train.features, sharpness)
        return cls(block, *_whiten(rows), limit, expects_he, stride, sharpness, least, train.holds_bags)

    @property
    def recipes(self) -> list[FeatureRecipe]:
        return [*self.block.recipes, *filter(None, [self.sharpness])]

    def centred_on(self, features: Features, thumbnails: np.ndarray, groups: np.ndarray) -> "Novelty":
        """For another laboratory, whose own images become the usual ones."""
        rows, sizes = self._rows(features), np.bincount(groups)[groups, None]
        totals = np.zeros((groups.max() + 1, rows.shape[1]))
        np.add.at(totals, groups, rows)
        mean_of_others = (rows.sum(axis=0) - totals[groups]) / np.maximum(len(rows) - sizes, 1)
        return replace(
            self,
            mean=rows.mean(axis=0),
            limit=max(self.limit, _limit(_distances(rows, mean_of_others, self.whitening))),
            expects_he=self.expects_he and _is_he(thumbnails),
            least_sharpness=min(self.least_sharpness, _least(features, self.sharpness)),
        )

    def flags(self, features: Features, thumbnails: np.ndarray) -> list[str]:
        """For each image, why its prediction should not be trusted, or an empty text."""
        far = _distances(self._rows(features), self.mean, self.whitening) > self.limit
        blurred = np.zeros(len(far), bool)
        if self.sharpness:
            blurred = features(self.sharpness)[:, :][:, 0] < self.least_sharpness
        return [self._flag(*facts) for facts in zip(thumbnails, far, blurred, strict=True)]

    def _rows(self, features: Features) -> np.ndarray:
        return self.block.read(features)[:, :][:, :: self.stride]

    def _flag(self, small: np.ndarray, is_far: bool, is_blurred: bool) -> str:
        if not small.size:  # an embedding, with no pixels to judge
            return UNLIKE if is_far else ""
        if is_blank(small):
            return BLANK
        if is_grey(small):
            return GREY
        if is_far and not self.of_bags and not looks_like_tissue(small):
            return NOT_TISSUE
        if self.expects_he and not looks_like_he(small):
            return NOT_HE
        if is_blurred:
            return BLURRED
        return UNLIKE if is_far else ""


def _limit(held_out_distances: np.ndarray) -> float:
    return float(np.quantile(held_out_distances, 1 - USUAL_SHARE, method="higher"))


def _least(features: Features, sharpness: FeatureRecipe | None) -> float:
    return _BLUR_MARGIN * float(np.quantile(features(sharpness)[:, :], 0.01)) if sharpness else 0.0


def _is_he(thumbnails: np.ndarray) -> bool:
    judged = thumbnails[:: math.ceil(len(thumbnails) / _THUMBNAILS_JUDGED)]
    return bool(np.mean([looks_like_he(small) for small in judged]) > 0.95)


def _whiten(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a matrix that turns Mahalanobis distance under a regularised covariance into length."""
    from scipy.linalg.lapack import dtrtri

    mean = rows.mean(axis=0)
    centred = rows - mean
    covariance = (centred.T @ centred).astype(np.float64) / len(rows)
    variances = covariance.diagonal()
    covariance = covariance + np.diag(_RIDGE * variances + 1e-4 * np.median(variances) + 1e-12)
    return mean, dtrtri(np.linalg.cholesky(covariance).T)[0].astype(np.float32)


def _distances(rows: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.linalg.norm((rows - mean) @ whitening, axis=1)

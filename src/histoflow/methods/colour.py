"""What colour alone says: a baseline that exposes stain shortcuts."""

from dataclasses import dataclass

import numpy as np

from histoflow.features.samples import Samples
from histoflow.numerics.gram import basis_rows
from histoflow.numerics.kernels import KernelMachine, KernelParams, fit_machine
from histoflow.selection.weights import class_weights

COLOUR_ONLY = "colour only"


@dataclass(frozen=True)
class ColourBaseline:
    """An SVM on each channel's mean, deviation and quantiles, which know nothing of shape."""

    mean: np.ndarray
    scale: np.ndarray
    machine: KernelMachine

    @classmethod
    def fit(cls, train: Samples) -> "ColourBaseline":
        some = train.take(basis_rows(train.labels))  # plenty for fifteen features
        known, labels = _summaries(some.thumbnails), some.labels
        mean, scale = known.mean(axis=0), np.maximum(known.std(axis=0), 1e-6)
        scaled, weights = (known - mean) / scale, class_weights(labels)
        return cls(mean, scale, fit_machine(scaled, labels, weights, train.n_classes, KernelParams(C=1.0)))

    def scores(self, thumbnails: np.ndarray) -> np.ndarray:
        return self.machine.scores((_summaries(thumbnails) - self.mean) / self.scale)


def _summaries(thumbnails: np.ndarray) -> np.ndarray:
    pixels = np.sort(thumbnails.reshape(len(thumbnails), -1, 3), axis=1, kind="stable")
    quantiles = pixels[:, (np.array([0.1, 0.5, 0.9]) * pixels.shape[1]).astype(int)].reshape(len(pixels), -1)
    moments = pixels.mean(axis=1, dtype=np.float32), pixels.std(axis=1, dtype=np.float32)
    return np.hstack([*moments, quantiles], dtype=np.float32)

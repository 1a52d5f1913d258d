"""Labelled rows of a manifest, which give their pixels or features only when asked."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from histoflow.features.extraction import extract
from histoflow.features.matrices import Bags, Matrix
from histoflow.features.recipe import FeatureRecipe
from histoflow.features.store import FeatureStore
from histoflow.imaging.restaining import Restaining
from histoflow.imaging.specimens import SpecimenFile
from histoflow.runtime.files import digest


@dataclass(frozen=True, eq=False)
class Samples:
    store: FeatureStore
    files: tuple[SpecimenFile, ...]
    all_thumbnails: np.ndarray  # of the whole dataset, which its subsets share
    thumbnail_rows: np.ndarray
    labels: np.ndarray  # positions in the list of classes
    n_classes: int
    groups: np.ndarray  # rows that inner splits keep together
    scored: np.ndarray  # false for augmented copies
    sites: np.ndarray | None = None  # numbered, where they are known
    restaining: Restaining | None = None  # applied to every recipe that is asked for

    def __len__(self) -> int:
        return len(self.files)

    @property
    def hashes(self) -> list[str]:
        return [file.sha256 for file in self.files]

    @property
    def keys(self) -> list[str]:
        """Unlike their hashes, these also tell which of a slide's tiles are read."""
        return [file.key for file in self.files]

    @property
    def digest(self) -> str:
        return digest(self.keys, self.labels, self.n_classes, self.groups, self.scored, self.sites)

    @property
    def thumbnails(self) -> np.ndarray:
        return self.all_thumbnails[self.thumbnail_rows]

    @property
    def has_pixels(self) -> bool:
        return self.all_thumbnails.size > 0

    @property
    def holds_bags(self) -> bool:
        return any(file.n_tiles > 1 for file in self.files)

    def take(self, rows: np.ndarray) -> "Samples":
        """Groups are numbered afresh, so that the result says nothing of the rows left behind."""
        return replace(
            self,
            files=tuple(self.files[row] for row in rows),
            thumbnail_rows=self.thumbnail_rows[rows],
            labels=self.labels[rows],
            groups=np.unique(self.groups[rows], return_inverse=True)[1],
            scored=self.scored[rows],
            sites=None if self.sites is None else np.unique(self.sites[rows], return_inverse=True)[1],
        )

    def restained(self, restaining: Restaining) -> "Samples":
        """The same specimens, whose features are those of restained pixels."""
        return replace(self, restaining=restaining)

    def extract(self, recipes: Iterable[FeatureRecipe]) -> None:
        extract(self.store, self.files, map(self._as_stained, recipes))

    def bags(self, recipe: FeatureRecipe) -> Bags:
        return self.store.bags(self._as_stained(recipe), self.files)

    def features(self, recipe: FeatureRecipe) -> Matrix:
        """A row for each specimen: the mean of its tiles."""
        return self.bags(recipe).means()

    def _as_stained(self, recipe: FeatureRecipe) -> FeatureRecipe:
        return replace(recipe, view=replace(recipe.view, restaining=self.restaining)) if self.restaining else recipe

"""The on-disk feature store: immutable shards, laid out so that a block of columns is one read."""

import json
import mmap
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from histoflow.features.matrices import BLOCK_COLUMNS, Bags, Matrix, column_blocks
from histoflow.features.recipe import FeatureRecipe
from histoflow.imaging.specimens import SpecimenFile
from histoflow.runtime.cache import lease
from histoflow.runtime.files import atomic, checksum, digest


@dataclass(frozen=True)
class Shard:
    """`NAME.f32` holds the values, block after block. `NAME.json` is written last, and makes it count."""

    file: Path
    n_rows: int
    width: int

    def block(self, start: int, wanted: np.ndarray) -> np.ndarray:
        """Some rows of the block that starts at this column."""
        columns = min(BLOCK_COLUMNS, self.width - start)
        with self.file.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return np.ndarray((self.n_rows, columns), np.float32, mapped, 4 * self.n_rows * start)[wanted]


def _shard_name(counts: dict[str, int], width: int, values: np.ndarray) -> str:
    return digest(counts, width, checksum(values))


@dataclass(frozen=True)
class StoredMatrix:
    shards: tuple[Shard, ...]
    places: np.ndarray  # each row's shard, and its row there

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self.shards[0].width

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return replace(self, places=self.places[key])
        wanted_rows, columns = key
        start, stop, _ = columns.indices(self.shape[1])
        # Whole blocks are read, and the columns are then cut from them.
        first = start - start % BLOCK_COLUMNS
        last = min(self.shape[1], stop + -stop % BLOCK_COLUMNS)
        values = np.empty((len(self.places), last - first), np.float32)
        order = np.argsort(self.places[:, 0], kind="stable")
        numbers, firsts = np.unique(self.places[order, 0], return_index=True)
        for number, rows in zip(numbers, np.split(order, firsts[1:]), strict=False):
            for at in range(0, values.shape[1], BLOCK_COLUMNS):
                values[rows, at : at + BLOCK_COLUMNS] = self.shards[number].block(first + at, self.places[rows, 1])
        return values[wanted_rows, start - first : stop - first]


class _Place(NamedTuple):
    shard: int
    first_row: int
    n_rows: int


@dataclass(frozen=True)
class _Index:
    shards: tuple[Shard, ...]  # those that were found to be sound
    places: dict[str, _Place]


class FeatureStore:
    """For each recipe and specimen, a row for each of its tiles. Their parts are known by `FeatureRecipe.key_of`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._known: dict[FeatureRecipe, _Index] = {}
        self._means: dict[FeatureRecipe, dict[Hashable, np.ndarray]] = {}

    def missing(self, recipe: FeatureRecipe, keys: set[str]) -> set[str]:
        """The specimens that have no sound features yet. A shard that is damaged or can't be read doesn't count."""
        return keys - self._index(recipe, keys).places.keys()

    def bags(self, recipe: FeatureRecipe, files: Sequence[SpecimenFile]) -> Bags:
        """A bag for each file, with the rows of all its parts."""
        keys = [tuple(map(recipe.key_of, file.parts)) for file in files]
        parts = self.read(recipe, [key for own in keys for key in own])
        bags = parts.joined([len(own) for own in keys])
        return replace(bags, names=keys, known_means=self._means.setdefault(recipe, {}))

    def features(self, files: Sequence[SpecimenFile]) -> Callable[[FeatureRecipe], Matrix]:
        return lambda recipe: self.bags(recipe, files).means()

    def read(self, recipe: FeatureRecipe, keys: Sequence[str]) -> Bags:
        index = self._index(recipe, set(keys))
        if not index.places.keys() >= set(keys):
            raise LookupError(f"Layer {recipe.layer} of {recipe.encoder.name} has not been extracted.")
        shards, first_rows, counts = np.array([index.places[key] for key in keys], int).reshape(-1, 3).T
        within_specimen = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        places = np.column_stack([np.repeat(shards, counts), np.repeat(first_rows, counts) + within_specimen])
        return Bags(StoredMatrix(index.shards, places), counts)

    def write(self, recipe: FeatureRecipe, keys: Sequence[str], bags: Bags) -> None:
        counts, width = dict(zip(keys, bags.counts.tolist(), strict=True)), bags.tiles.shape[1]
        blocked = np.concatenate([bags.tiles[:, columns].ravel() for columns in column_blocks(bags.tiles)])
        file = self._folder(recipe) / f"{_shard_name(counts, width, blocked)}.f32"
        with atomic(file) as scratch:
            scratch.write_bytes(blocked.data)
        with atomic(file.with_suffix(".json")) as scratch:
            scratch.write_text(json.dumps({"tiles": counts, "width": width}))

    def _index(self, recipe: FeatureRecipe, keys: set[str]) -> _Index:
        known = self._known.get(recipe, _Index((), {}))
        if keys <= known.places.keys():
            return known
        # Copies, since other threads may be reading the index.
        shards, places = list(known.shards), dict(known.places)
        for listing in sorted(self._folder(recipe).glob("*.json")):
            try:
                listed = json.loads(listing.read_bytes())
                counts, width, file = listed["tiles"], listed["width"], listing.with_suffix(".f32")
                if not any(key in keys and key not in places for key in counts):
                    continue
                if file.stem != _shard_name(counts, width, np.frombuffer(file.read_bytes(), np.float32)):
                    continue
            except (OSError, ValueError, KeyError, TypeError):
                continue  # never deleted here: the error may pass, and another run may be reading the shard
            row = 0
            for key, count in counts.items():
                places.setdefault(sys.intern(key), _Place(len(shards), row, count))  # every recipe has these keys
                row += count
            shards.append(Shard(file, row, width))
        index = self._known[recipe] = _Index(tuple(shards), places)
        return index

    def _folder(self, recipe: FeatureRecipe) -> Path:
        return lease(self.root, "features", recipe.key)

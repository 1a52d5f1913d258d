"""Finding images that show the same field: identical, re-encoded, resized, flipped or rotated."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from histoflow.imaging.quality import field_of_view, is_blank
from histoflow.runtime.parallel import run_tasks

SAME_FIELD = 0.9  # correlation of fine detail; different fields of one slide stay far below it
_SAME_SIGNS = 0.72  # the agreement of signs at that correlation
_BLOCK = 512
# Pairs are first compared in a short random projection. A pair at SAME_FIELD falls under its limit once in 100,000.
_SKETCH, _SAME_SKETCH = 64, 0.72


def duplicate_sets(hashes: Sequence[str], thumbnails: np.ndarray) -> np.ndarray:
    """A number for each image, shared by those that show the same field."""
    _, first, content = np.unique(np.asarray(hashes), return_index=True, return_inverse=True)
    if not thumbnails.size:
        return content
    detail = np.empty((len(first), *thumbnails.shape[1:3]), np.float32)
    for number, row in enumerate(first):
        detail[number] = _detail(thumbnails[row])
    flat = detail.reshape(len(detail), -1)
    sketching = np.random.default_rng(0).standard_normal((flat.shape[1], _SKETCH), np.float32)

    def sketch(rows: np.ndarray) -> np.ndarray:
        projected = rows @ sketching
        return projected / np.maximum(np.linalg.norm(projected, axis=1, keepdims=True), 1e-6)

    def links_from(start: int) -> tuple[np.ndarray, np.ndarray]:
        links = []
        for turned in _turns(detail[start : start + _BLOCK]):
            near = start + np.flatnonzero((sketch(turned) @ sketches[start:].T).max(axis=0) > _SAME_SKETCH)
            rows, columns = np.nonzero(turned @ flat[near].T > SAME_FIELD)
            links.append(np.stack([rows + start, near[columns]]))
        # Each linked image with one of its set, since a set of copies has far more links than members.
        linked, pairs = np.unique(np.hstack(links), return_inverse=True)
        sets = _components(len(linked), *pairs.reshape(2, -1))
        return linked, linked[np.unique(sets, return_index=True)[1]][sets]

    sketches = sketch(flat)
    found = run_tasks(links_from, range(0, len(flat), _BLOCK), local=True)
    return _components(len(flat), *map(np.concatenate, zip(*found, strict=True)))[content]


def field_prints(thumbnails: np.ndarray) -> np.ndarray:
    """128 bytes an image: the signs of its fine detail. They identify a field without showing it."""
    if not thumbnails.size:
        return np.empty((0, 1), np.uint8)
    return np.stack([np.packbits(_detail(small) > 0) for small in thumbnails])


def seen_before(thumbnails: np.ndarray, prints: np.ndarray) -> np.ndarray:
    """Which images show one of the fields that the prints were taken from, however turned."""
    if not thumbnails.size or not prints.size:
        return np.zeros(len(thumbnails), bool)
    known = np.unpackbits(prints, axis=1).astype(np.float32) * 2 - 1
    seen = []
    for start in range(0, len(thumbnails), _BLOCK):
        signs = np.sign([_detail(small) for small in thumbnails[start : start + _BLOCK]])
        agreement = np.max([(turned @ known.T).max(axis=1) for turned in _turns(signs)], axis=0)
        seen.append(agreement > _SAME_SIGNS * np.abs(signs).sum(axis=(1, 2)))
    return np.concatenate(seen)


def _turns(block: np.ndarray) -> Iterator[np.ndarray]:
    for side, quarter in itertools.product((block, block[:, ::-1]), range(4)):
        yield np.rot90(side, quarter, axes=(1, 2)).reshape(len(block), -1)


def join(keys: Iterable[Sequence[object] | np.ndarray]) -> np.ndarray:
    """Number the groups that arise when rows sharing any key go together. An empty text joins nothing."""
    rows, leaders = [], []
    for key in keys:
        values = pd.Series(key).reset_index(drop=True)
        positions = values.index.to_series()
        rows.append(positions.to_numpy())
        leaders.append(np.where(values == "", positions, positions.groupby(values).transform("first")))
    return _components(len(rows[0]), np.concatenate(rows), np.concatenate(leaders))


def _components(count: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    graph = coo_array((np.ones(len(rows), bool), (rows, columns)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _detail(small: np.ndarray) -> np.ndarray:
    """Unit-length fine detail. Lighting and a black border are left out, since unrelated images share them."""
    inside = field_of_view(small).astype(np.float32)
    if is_blank(small):
        return np.zeros_like(inside)
    grey = small.mean(axis=-1, dtype=np.float32)
    smooth = gaussian_filter(grey * inside, 1.2) / np.maximum(gaussian_filter(inside, 1.2), 1e-3)
    detail = (grey - smooth) * inside
    # Clipping keeps one strong edge, such as a scale bar or a grey border, from outweighing the tissue.
    bound = 2 * np.median(np.abs(detail[inside > 0])) + 0.5
    detail = np.clip(detail, -bound, bound)
    return detail / max(float(np.linalg.norm(detail)), 1e-6)

"""What a thumbnail tells of an image: whether it is blank, grey, or not H&E at all."""

import numpy as np
from PIL import Image

from histoflow.imaging.images import resize

THUMBNAIL_SIZE = 32
_DARK = 40


def thumbnail(image: Image.Image) -> np.ndarray:
    return resize(image, THUMBNAIL_SIZE)


def _planes(small: np.ndarray) -> np.ndarray:
    """Channels first, since NumPy is several times slower across a short last axis."""
    return np.ascontiguousarray(small.transpose(2, 0, 1))


def _pixels_in_view(small: np.ndarray) -> np.ndarray:
    """A row for each channel."""
    return _planes(small).reshape(3, -1).compress(field_of_view(small).ravel(), axis=1)


def field_of_view(small: np.ndarray) -> np.ndarray:
    """The pixels inside any black eyepiece border, and clear of its soft edge."""
    dark = _planes(small).max(axis=0) < _DARK
    if not dark.any():
        return ~dark
    from scipy.ndimage import binary_dilation

    return ~binary_dilation(dark, iterations=2)


def is_blank(small: np.ndarray) -> bool:
    """One flat colour: empty glass, a closed shutter or a placeholder."""
    inside = _pixels_in_view(small)
    return inside.size == 0 or bool(inside.std(axis=1).max() < 1.5 or np.mean(inside.min(axis=0) > 235) > 0.99)


def is_grey(small: np.ndarray) -> bool:
    return int(np.ptp(_planes(small), axis=0).max()) <= 1 and not is_blank(small)


def looks_like_he(small: np.ndarray) -> bool:
    """Both stains absorb green most, so tissue is pink to purple, and never brown, yellow, green or cyan."""
    red, green, blue = _pixels_in_view(small).astype(int)
    stained = np.minimum(np.minimum(red, green), blue) < 200
    foreign = (green > blue + 15) | (green > red + 25)
    return not stained.any() or bool(foreign[stained].mean() < 0.5)


def looks_like_tissue(small: np.ndarray) -> bool:
    """In any stain. Text is pure grey, drawings are flat, and in noise the three channels don't move together."""
    shown = (small.min(axis=-1) < 235) & (small.max(axis=-1) > 25)  # neither glass nor a black border
    pixels = small[shown].astype(np.float32)
    if len(pixels) < 10:
        return True
    tint = np.ptp(pixels, axis=1)
    has_even_paper = np.mean((small[:, 1:] == small[:, :-1]).all(axis=-1)) > 0.35  # then ink may be a little tinted
    is_text = np.mean(tint <= 1) > 0.25 or (has_even_paper and np.mean(tint <= 3) > 0.35)
    is_flat = np.unique(pixels @ [65536, 256, 1], return_counts=True)[1].max() > max(5, 0.12 * len(pixels))
    centred = pixels - pixels.mean(axis=0)
    unit = centred / (np.linalg.norm(centred, axis=0) + 1e-6)
    return bool(not is_text and not is_flat and np.triu(unit.T @ unit, 1).max() > 0.3)


def sharpness(tiles: np.ndarray) -> np.ndarray:
    """For each tile, how fast its slopes change, against how steep they are. Contrast and empty glass cancel out."""
    measured = np.empty(len(tiles), np.float32)
    for number, tile in enumerate(tiles):
        green = tile[..., 1].astype(np.float32)  # both stains absorb it
        slopes = [np.diff(green, axis=axis) for axis in (0, 1)]
        # Two pixels apart, since rounding and JPEG's noise would otherwise pass for detail in a blurred image.
        bends = slopes[0][2:] - slopes[0][:-2], slopes[1][:, 2:] - slopes[1][:, :-2]
        measured[number] = sum(np.square(each).mean() for each in bends) / (
            sum(np.square(each).mean() for each in slopes) + 1
        )
    return measured

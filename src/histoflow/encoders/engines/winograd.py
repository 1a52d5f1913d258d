"""Wide 3×3 convolutions by Winograd's F(4×4, 3×3), with a quarter of the multiplications (Lavin and Gray, 2016).

OpenVINO has no such kernel. It enlarges rounding errors, so it suits float32 alone.
"""

import math
from typing import Any

import numpy as np

from histoflow.encoders.engines.runtime import ov

ops = ov.opset13
_TILE, _KERNEL = 4, 3
_PATCH = _TILE + _KERNEL - 1
_POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # near 1, and in reciprocal pairs, so that their powers stay small
_FEWEST_CHANNELS = 128  # below it, the transforms cost about what they save
_FEWEST_TILES = 16  # the transformed weights are four times as large, and each image reads them all
_PLAIN = {"strides": [1, 1], "dilations": [1, 1]}


def use_winograd(network: Any) -> None:
    for node in network.get_ordered_ops():
        if _gains(node):
            node.output(0).replace(_convolution(node).output(0))


def _gains(node: Any) -> bool:
    if node.get_type_name() != "Convolution" or node.input_value(1).get_node().get_type_name() != "Constant":
        return False
    outputs, inputs, *kernel = node.input_value(1).shape
    _, _, height, width = node.output(0).shape
    return (
        kernel == [_KERNEL, _KERNEL]
        and node.get_attributes().items() >= _PLAIN.items()
        and min(inputs, outputs) >= _FEWEST_CHANNELS
        and math.ceil(height / _TILE) * math.ceil(width / _TILE) >= _FEWEST_TILES
    )


def _convolution(node: Any) -> Any:
    image, weights = node.input_value(0), node.input_value(1).get_node().data
    _, channels, *size = image.shape
    _, outputs, *output_size = node.output(0).shape
    to_kernel, to_patch, from_products = _transforms()
    pixels = ops.reshape(ops.transpose(image, [0, 2, 3, 1]), [-1, channels], False)
    pixels = ops.concat([pixels, ops.constant(np.zeros((1, channels), np.float32))], 0)
    patches = ops.gather(pixels, _patch_pixels(size, output_size), 0)
    patches = ops.matmul(to_patch, ops.reshape(patches, [_PATCH**2, -1], False), False, False)
    kernels = (to_kernel @ weights.reshape(-1, _KERNEL**2).T).reshape(-1, outputs, channels)
    patches = ops.reshape(patches, [_PATCH**2, -1, channels], False)
    products = ops.matmul(patches, ops.constant(kernels), False, True)
    tiles = ops.matmul(from_products, ops.reshape(products, [_PATCH**2, -1], False), False, False)
    pixels = ops.gather(ops.reshape(tiles, [-1, outputs], False), _places_in_tiles(output_size)[np.newaxis], 0)
    return ops.transpose(pixels, [0, 3, 1, 2])


def _transforms() -> list[np.ndarray]:
    """For flattened kernels, patches and products. Each evaluates or interpolates a polynomial at the points."""

    def evaluation(terms: int) -> np.ndarray:
        at_infinity = np.eye(terms)[-1]
        return np.vstack([np.vander(_POINTS, terms, increasing=True), at_infinity])

    along_one_side = evaluation(_KERNEL), np.linalg.inv(evaluation(_PATCH)).T, evaluation(_TILE).T
    return [np.kron(each, each).astype(np.float32) for each in along_one_side]


def _patch_pixels(size: list[int], output_size: list[int]) -> np.ndarray:
    """For each place in a patch and each tile, its pixel's number. Padding reads the zero after the last pixel."""
    rows, columns = (
        np.arange(_PATCH)[:, None] + np.arange(0, after, _TILE) - (after + _KERNEL - 1 - before) // 2
        for before, after in zip(size, output_size, strict=True)
    )
    rows, columns = rows[:, None, :, None], columns[None, :, None, :]
    height, width = size
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return np.where(is_inside, rows * width + columns, height * width).ravel()


def _places_in_tiles(size: list[int]) -> np.ndarray:
    (down, across), (row, column) = np.divmod(np.indices(size), _TILE)
    return np.ravel_multi_index((row, column, down, across), (_TILE, _TILE, down.max() + 1, across.max() + 1))

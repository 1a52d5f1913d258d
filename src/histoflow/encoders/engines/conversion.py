"""Turning a Keras network into OpenVINO's form. It needs TensorFlow, so its result is kept."""

import contextlib
import sys
from typing import Any

import numpy as np

from histoflow.encoders.backend import tf
from histoflow.encoders.engines.base import ACTIVATIONS, FEATURES, ForwardPass, Shapes, Tap
from histoflow.encoders.engines.runtime import ov
from histoflow.encoders.network import pool, traced
from histoflow.imaging.drawing import calibration_tiles
from histoflow.runtime.console import say


def convert(wanted: ForwardPass) -> tuple[Any, dict[Tap, int], Shapes]:
    """The network, each tap's width, and each layer's shape. One output joins the taps, and another the layers."""
    forward = traced(wanted.checkpoint, wanted.taps, wanted.size)
    pooled, layers = forward.structured_outputs
    widths = {tap: int(output.shape[1]) for tap, output in zip(wanted.taps, pooled, strict=True)}
    shapes = {name: tuple(output.shape[1:]) for name, output in layers.items()}

    @tf.function(autograph=False)
    def joined(pixels: Any) -> dict[str, Any]:
        pooled, layers = forward(pixels)
        flat = [pool(layers[name], "flat") for name in shapes]
        return {FEATURES: tf.concat(pooled, axis=1), ACTIVATIONS: tf.concat(flat, axis=1)}

    network = ov.convert_model(joined.get_concrete_function(*forward.structured_input_signature[0]))
    return _quantised(network, wanted.size) if wanted.precision == "int8" else network, widths, shapes


def _quantised(network: Any, size: int) -> Any:
    """Its ranges are measured on drawn tissue, so that it learns nothing from anyone's images."""
    import nncf

    nncf.disable_logging()
    tiles = calibration_tiles(size)
    say("Preparing an int8 network. This is done once.")
    stem = next(node.friendly_name for node in network.get_ordered_ops() if node.get_type_name() == "Convolution")
    # These cost little time in floating point, and lose much in int8.
    exact = nncf.IgnoredScope(names=[stem], types=["GroupConvolution", "ScaledDotProductAttention"], validate=False)
    rounding = nncf.AdvancedQuantizationParameters(
        overflow_fix=nncf.OverflowFix.ENABLE,  # seven-bit weights, since x86 without VNNI overflows on eight
        # SmoothQuant's own balance. NNCF's moves nearly all the outliers into the weights, which then round badly.
        smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=0.5),
    )
    with contextlib.redirect_stdout(sys.stderr):  # its progress bars would land among a command's results
        return nncf.quantize(
            network,
            nncf.Dataset(list(tiles[:, np.newaxis])),
            subset_size=len(tiles),
            model_type=nncf.ModelType.TRANSFORMER,
            ignored_scope=exact,
            advanced_parameters=rounding,
        )

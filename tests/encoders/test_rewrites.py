"""Faster forms of a converted network's layers must give what the plain ones do."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from histoflow.encoders.checkpoint import find_checkpoint
from histoflow.encoders.engines.base import FEATURES, ForwardPass
from histoflow.encoders.engines.converted import converted_for
from histoflow.encoders.engines.pointwise import use_pointwise
from histoflow.encoders.engines.runtime import core, ov
from histoflow.encoders.engines.winograd import use_winograd
from tests.encoders.test_engines import PIXELS, TAPS

ops = ov.opset13


def result_of(network, values, output=0):
    return core().compile_model(network, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(values)[output]


def count_of(network, kind):
    return sum(node.get_type_name() == kind for node in network.get_ops())


def convolving(image, weights, padding, stride=1):
    given = ops.parameter(image.shape, np.float32)
    convolved = ops.convolution(given, ops.constant(weights), [stride] * 2, padding, padding, [1, 1])
    return ov.Model([ops.relu(convolved)], [given])


@settings(max_examples=12, deadline=None)
@given(st.integers(15, 26), st.integers(15, 26), st.integers(0, 1), st.integers(0, 1))
def test_winograd_is_the_sum_over_each_window(height, width, above, beside):
    random = np.random.default_rng(0)
    image = random.standard_normal((1, 128, height, width), np.float32)
    weights = random.standard_normal((130, 128, 3, 3), np.float32)
    network = convolving(image, weights, [above, beside])
    use_winograd(network)
    assert count_of(network, "Convolution") == 0
    windows = sliding_window_view(np.pad(image[0], [(0, 0), (above, above), (beside, beside)]), (3, 3), (1, 2))
    expected = np.einsum("cyxij,ocij->oyx", windows, weights.astype(float), optimize=True).clip(0)
    np.testing.assert_allclose(result_of(network, image)[0], expected, atol=2e-5 * expected.max())


@pytest.mark.parametrize(("channels", "kernel", "stride"), [(32, 3, 1), (128, 5, 1), (128, 3, 2)])
def test_winograd_leaves_other_convolutions_alone(channels, kernel, stride):
    weights = np.ones((channels, channels, kernel, kernel), np.float32)
    network = convolving(np.empty((1, channels, 56, 56)), weights, [1, 1], stride)
    use_winograd(network)
    assert count_of(network, "Convolution") == 1


def test_int8_dense_layers_give_the_same_as_convolutions(tiny):
    network = converted_for(ForwardPass(find_checkpoint(tiny), TAPS, 96, "int8")).read()
    network.reshape([1, 96, 96, 3])
    plain = result_of(network, PIXELS[:1], FEATURES)
    use_pointwise(network)
    assert count_of(network, "Convolution") == 1 + 4 * 6  # the patches, and six in each block
    assert np.linalg.norm(result_of(network, PIXELS[:1], FEATURES) - plain) < 0.02 * np.linalg.norm(plain)

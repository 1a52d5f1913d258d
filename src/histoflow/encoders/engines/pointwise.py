"""Dense layers as 1×1 convolutions, which do the same sums.

Without VNNI, OpenVINO's int8 matrix product is slower than its float32 one, and its int8 convolution is twice as fast.
"""

from typing import Any

import numpy as np

from histoflow.encoders.engines.runtime import ov

ops = ov.opset13
_ELEMENTWISE = {"Add", "Subtract", "Multiply", "Erf", "Sigmoid", "Swish", "FakeQuantize"}


def use_pointwise(network: Any) -> None:
    """The bias, activation and rounding after each layer stay in its layout, so that they fuse with it."""
    varying: set[str] = set()  # the nodes that depend on the image
    images: set[str] = set()  # those that gave rows by channels, and now give 1 by channels by rows by 1
    for node in network.get_ordered_ops():
        inputs = [each for each in node.inputs() if _source(each) in varying]
        if not inputs and node.get_type_name() != "Parameter":
            continue
        moved = [each for each in inputs if _source(each) in images]
        if _is_dense(node, inputs):
            node = _convolution(node, node.input_value(0) if moved else _image(node.input_value(0)))
            images.add(node.name)
        elif node.get_type_name() in _ELEMENTWISE and len(moved) == len(inputs):
            for each in node.inputs():
                if _source(each) not in varying:
                    each.replace_source_output(ops.reshape(each.get_source_output(), [1, -1, 1, 1], False).output(0))
            images.add(node.name)
        else:
            for each in moved:
                each.replace_source_output(_rows(each.get_source_output()))
        node.validate_and_infer_types()
        varying.add(node.name)
    network.validate_nodes_and_infer_types()


def _source(port: Any) -> str:
    return port.get_source_output().get_node().name


def _is_dense(node: Any, varying_inputs: list[Any]) -> bool:
    return (
        node.get_type_name() == "MatMul"
        and [each.get_index() for each in varying_inputs] == [0]
        and node.input_value(1).get_node().get_type_name() == "Multiply"  # whole numbers, times each output's scale
        and len(node.output(0).shape) == 2
        and node.get_attributes() == {"transpose_a": False, "transpose_b": True}
    )


def _convolution(dense: Any, image: Any) -> Any:
    convolution = ops.convolution(image, _kernel(dense.input_value(1).get_node()), [1, 1], [0, 0], [0, 0], [1, 1])
    for reader in dense.output(0).get_target_inputs():
        reader.replace_source_output(convolution.output(0))
    return convolution


def _kernel(weights: Any) -> Any:
    converted, scales = (each.get_node() for each in weights.input_values())
    whole_numbers = ops.constant(converted.input_value(0).get_node().data[..., np.newaxis, np.newaxis])
    return ops.multiply(ops.convert(whole_numbers, "f32"), scales.data[..., np.newaxis, np.newaxis])


def _image(rows: Any) -> Any:
    count, channels = rows.shape
    return ops.transpose(ops.reshape(rows, [1, count, 1, channels], False), [0, 3, 1, 2]).output(0)


def _rows(image: Any) -> Any:
    _, channels, count, _ = image.shape
    return ops.reshape(ops.transpose(image, [0, 2, 3, 1]), [count, channels], False).output(0)

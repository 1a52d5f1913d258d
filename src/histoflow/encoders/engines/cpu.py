"""Running a converted network with OpenVINO."""

import math
import threading
from typing import Any

import numpy as np

from histoflow.encoders.engines.base import ACTIVATIONS, FEATURES, ForwardPass, Tap
from histoflow.encoders.engines.converted import converted_for
from histoflow.encoders.engines.pointwise import use_pointwise
from histoflow.encoders.engines.runtime import core, has_bfloat16, is_x86, ov
from histoflow.encoders.engines.winograd import use_winograd
from histoflow.runtime.parallel import all_cores, cores

_LARGE_BYTES = 10**9  # each compilation holds a copy of the weights, so a larger network gets one, for every use


class OpenVinoEngine:
    def __init__(self, wanted: ForwardPass) -> None:
        converted = converted_for(wanted)
        self.widths, self._shapes = converted.widths, converted.shapes
        self._network = converted.read()  # now, since its files may be pruned while this engine lives on
        self._network.reshape([1, wanted.size, wanted.size, 3])
        if wanted.precision == "float32" and is_x86():
            use_winograd(self._network)
        if wanted.precision == "int8" and is_x86() and not has_bfloat16():  # those with bfloat16 all have VNNI
            use_pointwise(self._network)
        # Where bfloat16 would only be emulated, float32 is both faster and closer.
        self._arithmetic = "bf16" if wanted.precision != "float32" and has_bfloat16() else "f32"
        self._is_large = converted.listing.with_suffix(".bin").stat().st_size > _LARGE_BYTES
        self._compiled: dict[tuple[int, tuple[str, ...]], Any] = {}
        self._compiling = threading.Lock()

    def __call__(self, pixels: np.ndarray) -> dict[Tap, np.ndarray]:
        """One image at a time. In a batch, an image's rounding would depend on its place there."""
        request = self._request(FEATURES)
        values = np.empty((len(pixels), sum(self.widths.values())), np.float32)
        for row, image in enumerate(pixels):
            values[row] = request.infer(image[np.newaxis], share_outputs=True)[FEATURES]
        return dict(zip(self.widths, np.hsplit(values, np.cumsum(list(self.widths.values()))[:-1]), strict=True))

    def activations(self, image: np.ndarray) -> dict[str, np.ndarray]:
        values = self._request(ACTIVATIONS).infer(image[np.newaxis])[ACTIVATIONS][0]
        layers = np.split(values, np.cumsum([math.prod(shape) for shape in self._shapes.values()])[:-1])
        return {name: layer.reshape(shape) for (name, shape), layer in zip(self._shapes.items(), layers, strict=True)}

    def _request(self, output: str) -> Any:
        """Compiled for a caller's share of the cores: one each in a parallel map, and all of them for a request."""
        threads, outputs = (all_cores(), (FEATURES, ACTIVATIONS)) if self._is_large else (cores(), (output,))
        with self._compiling:
            if (threads, outputs) not in self._compiled:
                self._compiled[threads, outputs] = self._compile(threads, outputs)
            return self._compiled[threads, outputs].create_infer_request()

    def _compile(self, threads: int, outputs: tuple[str, ...]) -> Any:
        streams = max(1, all_cores() // threads)
        settings = {
            "INFERENCE_PRECISION_HINT": self._arithmetic,
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams * threads,
            "ENABLE_CPU_PINNING": False,  # two processes would pin themselves to the same core
        }
        results = [self._network.output(name).get_node() for name in outputs]
        return core().compile_model(ov.Model(results, self._network.get_parameters()), "CPU", settings)

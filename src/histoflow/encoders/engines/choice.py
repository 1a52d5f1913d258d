"""Which engine and which precision a machine gets."""

import ctypes
import functools
import threading
from collections import deque
from dataclasses import replace
from pathlib import Path

from histoflow.encoders.engines.base import Engine, ForwardPass

_loading = threading.Lock()
_loaded: deque[tuple[tuple[ForwardPass, Path], Engine]] = deque(maxlen=8)


def resolve_precision(precision: str) -> str:
    """`auto` is bfloat16 where the processor has it. int8's answers depend too much on the processor."""
    if precision != "auto":
        return precision
    from histoflow.encoders.engines.runtime import has_bfloat16

    return "bfloat16" if not gpu_name() and has_bfloat16() else "float32"


@functools.cache
def gpu_name() -> str | None:
    """TensorFlow takes seconds to import, so it is asked only where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    from histoflow.encoders.engines import gpu

    return gpu.gpu_name()


def load_engine(wanted: ForwardPass) -> Engine:
    """Loaded once in each process, whichever thread asks first. An engine with more taps serves for fewer."""
    # The folder counts, since a saved model's folder may hold a converted network of its own.
    network = replace(wanted, taps=()), wanted.checkpoint.folder
    with _loading:
        for loaded, engine in _loaded:
            if loaded == network and engine.widths.keys() >= set(wanted.taps):
                return engine
        engine = _new_engine(wanted)
        _loaded.append((network, engine))
        return engine


def unload_engines() -> None:
    """Free the networks' memory. An engine that is in use lives on until its caller is done."""
    with _loading:
        _loaded.clear()


def _new_engine(wanted: ForwardPass) -> Engine:
    if gpu_name() and wanted.precision != "int8":
        from histoflow.encoders.engines.gpu import TensorFlowEngine

        return TensorFlowEngine(wanted)
    from histoflow.encoders.engines.cpu import OpenVinoEngine

    return OpenVinoEngine(wanted)

"""OpenVINO, imported without its telemetry. Import it from here."""

import functools
import os
import sys

import numpy as np

# OpenVINO and NNCF both report usage through this package, and both work when it can't be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
# OpenVINO has a limit of its own, and fails to compile if oneDNN's is the lower.
if "ONEDNN_MAX_CPU_ISA" in os.environ:
    os.environ.setdefault("OV_CPU_MAX_ISA", os.environ["ONEDNN_MAX_CPU_ISA"])

import openvino as ov  # noqa: E402

# OpenVINO builds its tables of NumPy's types on first use, under a C++ lock, and lets go of Python's lock meanwhile.
# Two threads that both came first would wait for each other for ever, so one array goes in and out now.
_ = ov.Tensor(np.zeros(1, np.uint8), shared_memory=True).data

__all__ = ["core", "has_bfloat16", "is_x86", "ov"]


@functools.cache
def core() -> ov.Core:
    return ov.Core()


def is_x86() -> bool:
    return core().get_property("CPU", "DEVICE_ARCHITECTURE") == "intel64"


def has_bfloat16() -> bool:
    return "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")

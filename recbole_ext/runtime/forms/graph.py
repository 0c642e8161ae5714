"""A network as an ONNX graph."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

_TYPES = {"tensor(int64)": "int64", "tensor(float)": "float32", "tensor(double)": "float64"}


class Graph:
    """It is opened at its first use, and runs in the thread that calls it. Threads can share it."""

    def __init__(self, content: np.ndarray) -> None:
        self._content = content

    @cached_property
    def _session(self) -> Any:
        # Its own builds would otherwise send reports of their use to its makers.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        # Most lists come from stored states, and a process that serves only those need not load it.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # An error is raised anyway, and need not be printed too.
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self._content.tobytes(), options, ["CPUExecutionProvider"])

    @cached_property
    def _types(self) -> dict[str, np.dtype]:
        return {each.name: np.dtype(_TYPES[each.type]) for each in self._session.get_inputs()}

    def __call__(self, inputs: Mapping[str, Any]) -> np.ndarray:
        """Inputs that it does not read are passed over."""
        read: dict[str, Any] = {
            name: np.ascontiguousarray(inputs[name], dtype) for name, dtype in self._types.items()
        }
        return self._session.run(None, read)[0]

"""Export a function of tensors as an ONNX graph."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from io import BytesIO
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from recbole_ext.common.random_state import own_random_state
from recbole_ext.data.datasets.stored import StoredDataset
from recbole_ext.runtime.forms.graph import Graph

from recbole.data.interaction import Interaction

Inputs = dict[str, Tensor]
T = TypeVar("T")

_OPSET = 17
# Of the spread of the outputs, and of their size.
_TOLERANCE, _ROUNDING = 1e-3, 1e-5


@contextmanager
def attempt() -> Iterator[None]:
    """For code that calls a model which may do anything. An error only ends the block."""
    with own_random_state(), warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        with suppress(Exception):
            yield


def with_own_model(scorer: T) -> T:
    """A copy that shares the weights, so that the model keeps nothing that compiling works out."""
    twin: Any = copy(scorer)
    twin.model = copy(twin.model)
    if getattr(twin.model, "memo", None) is not None:
        twin.model.memo = dict(twin.model.memo)
    return twin


class _Traced(nn.Module):
    """The model is no part of it, so the exporter leaves its mode alone and stores only what is used."""

    def __init__(self, function: Callable[[Inputs], Tensor], names: list[str]) -> None:
        super().__init__()
        self._function, self._names = function, names

    def forward(self, *tensors: Tensor) -> Tensor:
        # The exporter has just turned on a log that would print the whole graph if it fails.
        torch._C._jit_set_onnx_log_enabled(False)
        return self._function(dict(zip(self._names, tensors, strict=True))).float()


def exported(
    function: Callable[[Inputs], Tensor], examples: list[Inputs], free_axes: dict[str, int]
) -> np.ndarray | None:
    """The graph's bytes. `free_axes` has the axis of an input whose size varies.

    The first example is traced. A trace takes for a constant whatever Python or NumPy worked out, so the
    result is None unless the graph gives what the function does for all examples.
    """
    names, file = list(examples[0]), BytesIO()
    with attempt():
        module = _Traced(function, names)
        # These come first, so that what a model keeps from its first call is a constant of the graph.
        wanted = [module(*(tensor.clone() for tensor in each.values())).numpy() for each in examples]
        torch.onnx.export(
            module,
            tuple(tensor.clone() for tensor in examples[0].values()),
            file,  # type: ignore[arg-type]
            input_names=names,
            dynamic_axes={name: {axis: "count"} for name, axis in free_axes.items() if name in names},
            opset_version=_OPSET,
            # ONNX Runtime folds them when it opens the graph.
            do_constant_folding=False,
            dynamo=False,
        )
        graph = Graph(content := np.frombuffer(bytearray(file.getbuffer()), np.uint8))
        found = (graph({name: tensor.numpy() for name, tensor in each.items()}) for each in examples)
        if all(map(are_close, found, wanted)):
            return content
    return None


def are_close(found: np.ndarray, wanted: np.ndarray) -> bool:
    margin = _TOLERANCE * wanted[np.isfinite(wanted)].std()
    return found.shape == wanted.shape and np.allclose(found, wanted, _ROUNDING, margin)


def some_of(numbers: Tensor, count: int, seed: int = 0) -> Tensor:
    """A draw with repeats, which leaves the random state alone."""
    return numbers[np.random.default_rng(seed).integers(len(numbers), size=count)]


class Windows:
    """Between a sequential model's row and the inputs of its graph, which have one user's latest events."""

    FREE_AXES = dict.fromkeys(("items", "ratings", "times"), 1)

    def __init__(self, data: StoredDataset, length: int) -> None:
        self._data, self._length = data, length
        fields = zip(self.FREE_AXES, (data.iid_field, data.rating_field, data.time_field), strict=True)
        self._fields = {name: field for name, field in fields if field in data.events}

    def row(self, inputs: Inputs) -> Interaction:
        data, suffix = self._data, self._data.config["LIST_SUFFIX"]
        lists = {field + suffix: inputs[name] for name, field in self._fields.items()}
        return Interaction(
            lists | {data.uid_field: inputs["users"], data.item_list_length_field: inputs["lengths"]}
        )

    def examples(self, is_padded: bool) -> list[Inputs]:
        """Made of stored events. The first is full, so that its trace cuts no window short."""
        data, examples = self._data, []
        for length in (self._length, (self._length + 1) // 2, 1):
            places = some_of(torch.arange(len(data.events)), length, seed=length)
            padding = (0, self._length - length if is_padded else 0)
            inputs = {
                "users": data.events[data.uid_field][places[:1]].long(),
                "lengths": torch.tensor([length]),
            }
            inputs["users"].masked_fill_(inputs["users"] >= data.trained_users, 0)
            for name, field in self._fields.items():
                column = data.events[field][places]
                # An update stores times in 64 bits, and keeps the graph.
                column = column.double().sort().values if name == "times" else column
                inputs[name] = nn.functional.pad(column, padding).unsqueeze(0)
            examples.append(inputs)
        return examples

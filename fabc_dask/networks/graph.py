"""Build an ONNX graph from arrays, and run it in ONNX Runtime on one thread.

The graph is encoded here, in a few lines, because importing the `onnx` package takes longer than ten
photographs do. The numbers of the fields are those of onnx.proto.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_OPSET, _IR_VERSION = 19, 9
_ELEMENT_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
_INT, _STRING, _INTS = 2, 3, 7
_INPUT = "input"

# A graph's input goes in, and the list of its outputs comes out.
Run = Callable[[np.ndarray], list[np.ndarray]]


class Graph:
    """Operators applied to one input. Each value in it is known by a name."""

    input = _INPUT

    def __init__(self, dtype: str, shape: Sequence[int | str]) -> None:
        """`shape` is the input's, with a name for each size that may vary."""
        sizes = [_message((1 if isinstance(size, int) else 2, size)) for size in shape]
        tensor = _message((1, _ELEMENT_TYPES[dtype]), (2, _message(*((1, size) for size in sizes))))
        self._parts = [(2, b"graph"), (11, _message((1, _INPUT), (2, _message((1, tensor)))))]

    def add(self, operator: str, *inputs: Any, **attributes: int | str | list[int]) -> str:
        """Apply an operator, which may be prefixed with its domain, to names and NumPy constants."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        domain, _, operator = operator.rpartition(".")
        output = f"value{len(self._parts)}"
        settings = [(5, _attribute(name, value)) for name, value in attributes.items()]
        node = _message(*((1, name) for name in names), (2, output), (4, operator), *settings, (7, domain))
        self._parts.append((1, node))
        return output

    def _constant(self, array: np.ndarray) -> str:
        name = f"value{len(self._parts)}"
        data = array.astype(array.dtype.newbyteorder("<")).tobytes()
        sizes = [(1, size) for size in array.shape]
        self._parts.append((5, _message(*sizes, (2, _ELEMENT_TYPES[array.dtype.name]), (8, name), (9, data))))
        return name

    def compile(self, *outputs: str) -> Run:
        # Its wheels send usage events unless this is set before they start: see Privacy.md in the package.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False  # It would keep a plan for every size of input.
        graph = _message(*self._parts, *((12, _message((1, name))) for name in outputs))
        opsets = [(8, _message((2, _OPSET))), (8, _message((1, "com.microsoft"), (2, 1)))]
        model = _message((1, _IR_VERSION), (7, graph), *opsets)
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda array: session.run(None, {_INPUT: array})


def _attribute(name: str, value: int | str | list[int]) -> bytes:
    if isinstance(value, list):
        return _message((1, name), *((8, number) for number in value), (20, _INTS))
    if isinstance(value, str):
        return _message((1, name), (4, value), (20, _STRING))
    return _message((1, name), (3, value), (20, _INT))


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Numbered fields in the wire format of Protocol Buffers. No integer may be negative."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(number << 3), _varint(value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)

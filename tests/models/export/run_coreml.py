"""Usage: run_coreml.py FOLDER

Has coremltools load each NAME.mlpackage in the folder and rebuild its program under its own type
checks. Core ML runs only on Apple's systems, so the rebuilt program is then interpreted in NumPy on
the rows of NAME.raw.npy, and must match NAME.prediction.npy. NAME.half.mlpackage is the same model
in fp16. Prints each package's name, inputs, outputs and ops as a line of JSON.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# coremltools would import these if it found them, which takes long.
sys.modules.update(dict.fromkeys(("torch", "sklearn", "transformers")))  # type: ignore[arg-type]

import coremltools
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.converters.mil.mil import types

TYPES = {"fp16": np.float16, "fp32": np.float32, "int32": np.int32}


def windows(x: Any, kernel: Any, strides: Any, pad: Any, fill: float) -> Any:
    """Gives [batch, channels, height, width, kernel height, kernel width]."""
    x = np.pad(x, ((0, 0), (0, 0), tuple(pad[:2]), tuple(pad[2:])), constant_values=fill)
    return sliding_window_view(x, tuple(kernel), (2, 3))[:, :, :: strides[0], :: strides[1]]


def conv(
    x: Any, weight: Any, strides: Any, pad_type: str, pad: Any, dilations: Any, groups: int,
    bias: Any = None,
) -> Any:
    assert pad_type == "custom" and groups == 1 and list(dilations) == [1, 1]
    y = np.tensordot(windows(x, weight.shape[2:], strides, pad, 0), weight, ((1, 4, 5), (1, 2, 3)))
    return (y if bias is None else y + bias).transpose(0, 3, 1, 2)


def conv_transpose(
    x: Any, weight: Any, strides: Any, pad_type: str, pad: Any, dilations: Any, groups: int
) -> Any:
    """Spreads the pixels `strides` apart, and convolves them with the mirrored weight."""
    assert not any(pad)
    batch, channels, height, width = x.shape
    spread = np.zeros((batch, channels, (height - 1) * strides[0] + 1, (width - 1) * strides[1] + 1))
    spread[:, :, :: strides[0], :: strides[1]] = x
    mirrored = weight[:, :, ::-1, ::-1].transpose(1, 0, 2, 3)
    full = np.repeat(np.array(weight.shape[2:]) - 1, 2)
    return conv(spread, mirrored, (1, 1), pad_type, full, dilations, groups)


def max_pool(
    x: Any, kernel_sizes: Any, strides: Any, pad_type: str, pad: Any, ceil_mode: bool
) -> Any:
    assert pad_type == "custom" and not ceil_mode
    return windows(x, kernel_sizes, strides, pad, -np.inf).max((4, 5))


def avg_pool(
    x: Any, kernel_sizes: Any, strides: Any, pad_type: str, pad: Any, ceil_mode: bool,
    exclude_padding_from_average: bool,
) -> Any:
    assert pad_type == "custom" and not ceil_mode and not exclude_padding_from_average
    return windows(x, kernel_sizes, strides, pad, 0).mean((4, 5))


def softmax(x: Any, axis: int) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def layer_norm(x: Any, axes: Any, epsilon: float) -> Any:
    over = tuple(axes)
    return (x - x.mean(over, keepdims=True)) / np.sqrt(x.var(over, keepdims=True) + epsilon)


def gelu(x: Any, mode: str) -> Any:
    assert mode == "TANH_APPROXIMATION"
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def pad(x: Any, pad: Any, mode: str, constant_val: float) -> Any:
    assert mode == "constant"
    return np.pad(x, pad.reshape(-1, 2), constant_values=constant_val)


def concat(values: Any, axis: int, interleave: bool) -> Any:
    assert not interleave
    return np.concatenate(values, axis)


def matmul(x: Any, y: Any, transpose_x: bool, transpose_y: bool) -> Any:
    return (x.swapaxes(-1, -2) if transpose_x else x) @ (y.swapaxes(-1, -2) if transpose_y else y)


OPS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (conv, conv_transpose, max_pool, avg_pool, softmax, layer_norm)},
    **{f.__name__: f for f in (gelu, pad, concat, matmul)},
    "identity": lambda x: x,
    "cast": lambda x, dtype: x.astype(TYPES[dtype]),
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "real_div": lambda x, y: x / y,
    "maximum": lambda x, y: np.maximum(x, y),
    "equal": lambda x, y: x == y,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": lambda x: np.tanh(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "exp": lambda x: np.exp(x),
    "log": lambda x, epsilon: np.log(x + epsilon),
    "sqrt": lambda x: np.sqrt(x),
    "rsqrt": lambda x, epsilon: 1 / np.sqrt(x + epsilon),
    "abs": lambda x: np.abs(x),
    "sign": lambda x: np.sign(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "sin": lambda x: np.sin(x),
    "cos": lambda x: np.cos(x),
    "linear": lambda x, weight, bias: x @ weight.T + bias,
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perm: x.transpose(perm),
    "slice_by_size": lambda x, begin, size: x[tuple(map(slice, begin, begin + size))],
    "tile": lambda x, reps: np.tile(x, reps),
    "gather": lambda x, indices, axis: x.take(indices, axis),
    "reduce_sum": lambda x, axes, keep_dims: x.sum(tuple(axes), keepdims=keep_dims),
    "reduce_mean": lambda x, axes, keep_dims: x.mean(tuple(axes), keepdims=keep_dims),
    "reduce_max": lambda x, axes, keep_dims: x.max(tuple(axes), keepdims=keep_dims),
    "reduce_argmax": lambda x, axis, keep_dims: x.argmax(axis, keepdims=keep_dims),
    "classify": lambda probabilities, classes: probabilities,
}


def interpret(function: Any, inputs: dict[str, Any]) -> Any:
    """Computes each op in fp32, and rounds its result to the type that coremltools inferred."""
    values = dict(inputs)

    def read(var: Any) -> Any:
        if isinstance(var, (list, tuple)):
            return [read(item) for item in var]
        value = values[var.name] if var.name in values else var.val
        if isinstance(value, np.bool_):
            return bool(value)
        return value.astype(np.float32) if getattr(value, "dtype", None) == np.float16 else value

    for op in function.operations:
        if op.op_type == "const":
            continue
        arguments = {name: read(var) for name, var in op.inputs.items() if name[0] != "_"}
        result = OPS[op.op_type](**arguments)
        if op.op_type != "classify":
            (output,) = op.outputs
            assert result.shape == output.shape, op
            result = values[output.name] = result.astype(types.nptype_from_builtin(output.dtype))
    return result


def check_types(spec: Any, function: Any) -> None:
    """Compares each type that the file states with the one that coremltools inferred."""
    inferred = {var.name: var for op in function.operations for var in op.outputs}
    (block,) = spec.mlProgram.functions["main"].block_specializations.values()
    for op in block.operations:
        for output in op.outputs if op.type != "classify" else ():
            stated, var = output.type.tensorType, inferred[output.name]
            assert tuple(axis.constant.size for axis in stated.dimensions) == var.shape, op
            assert types.BUILTIN_TO_PROTO_TYPES[var.dtype] == stated.dataType, op
    assert [feature.name for feature in spec.description.output] == list(block.outputs)
    assert [feature.name for feature in spec.description.input] == list(function.inputs)


def split_row(spec: Any, function: Any, row: Any) -> dict[str, Any]:
    """Hands out the row's values to the inputs, in their order."""
    inputs = {}
    for feature in spec.description.input:
        var, image = function.inputs[feature.name], feature.type.imageType
        shape = tuple(feature.type.multiArrayType.shape)
        if feature.type.HasField("imageType"):
            shape = (1, 3 if image.colorSpace == image.RGB else 1, image.height, image.width)
        assert shape == var.shape, feature
        part, row = np.split(row, [np.prod(shape)])
        inputs[feature.name] = part.reshape(shape).astype(types.nptype_from_builtin(var.dtype))
    assert len(row) == 0
    return inputs


def check(path: Path) -> dict[str, object]:
    model = coremltools.models.MLModel(str(path), skip_model_load=True)
    spec = model.get_spec()
    function = load(spec, spec.specificationVersion, model.weights_dir).functions["main"]
    check_types(spec, function)
    stem = path.name.split(".")[0]
    rows = np.load(path.with_name(f"{stem}.raw.npy"))
    expected = np.load(path.with_name(f"{stem}.prediction.npy"))
    actual = [interpret(function, split_row(spec, function, row)).ravel() for row in rows]
    tolerance = 2e-2 if ".half." in path.name else 5e-5
    np.testing.assert_allclose(
        actual, expected, atol=tolerance * np.abs(expected).max(), rtol=0, equal_nan=False,
        err_msg=path.name,
    )
    last = function.operations[-1]
    return {
        "name": path.stem,
        "inputs": " ".join(
            f"{feature.name}:{feature.type.WhichOneof('Type')}" for feature in spec.description.input
        ),
        "outputs": " ".join(feature.name for feature in spec.description.output),
        "classes": " ".join(last.classes.val) if last.op_type == "classify" else None,
        "about": " ".join(feature.shortDescription for feature in spec.description.input),
        "ops": " ".join(op.op_type for op in function.operations if op.op_type != "const"),
    }


if __name__ == "__main__":
    for package in sorted(Path(sys.argv[1]).glob("*.mlpackage")):
        print(json.dumps(check(package)))

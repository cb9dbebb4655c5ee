"""Layers, which are ops with their parameters. test_layers.c has a row for each case."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ops import attend
from tensors import Case, Tensors


def gain(t: Tensors, name: str, width: int) -> Tensor:
    return t.parameter(f"{name}.weight", width, low=0.5, high=1.5)


def linear(t: Tensors, name: str, x: Tensor, outputs: int) -> Tensor:
    weight = t.parameter(f"{name}.weight", outputs, x.shape[-1])
    return F.linear(x, weight, t.parameter(f"{name}.bias", outputs))


def conv(t: Tensors, name: str, x: Tensor, channels: int, stride: int = 1) -> Tensor:
    weight = t.parameter(f"{name}.weight", channels, x.shape[1], 3, 3)
    return F.conv2d(x, weight, t.parameter(f"{name}.bias", channels), stride, padding=1)


def from_module(t: Tensors, name: str, module: nn.Module, *inputs: object) -> Any:
    """Calls one of PyTorch's own modules, so its names for the parameters are checked too."""
    parameters = {
        key: t.parameter(f"{name}.{key}", *value.shape) for key, value in module.named_parameters()
    }
    return torch.func.functional_call(module, parameters, inputs)


def gru_with_state(t: Tensors) -> Tensor:
    """Gives the first layer's last state, after the top layer's state at each step."""
    module, first = nn.GRU(3, 5, 2, batch_first=True), torch.stack([t.input(x, 5) for x in "bc"])
    states, last = from_module(t, "0", module, t.input("a", 3, 3), first)
    return torch.cat([states.flatten(1), last[0]], 1)


def lstm_with_state(t: Tensors) -> Tensor:
    """Gives the last hidden state and the last cell state."""
    module, first = nn.LSTM(3, 5, batch_first=True), tuple(t.input(x, 5)[None] for x in "bc")
    hidden, cell = from_module(t, "0", module, t.input("a", 3, 3), first)[1]
    return torch.cat([hidden[0], cell[0]], 1)


def batch_norm(
    t: Tensors, name: str, x: Tensor, momentum: float = 0.1, epsilon: float = 1e-5
) -> Tensor:
    channels = x.shape[1]
    mean = t.statistic(f"{name}.running_mean", channels, low=-0.2, high=0.2)
    variance = t.statistic(f"{name}.running_var", channels, low=0.25, high=1)
    bias = t.parameter(f"{name}.bias", channels)
    weight = gain(t, name, channels)
    return F.batch_norm(x, mean, variance, weight, bias, t.training, momentum, epsilon)


def layer_norm(t: Tensors, name: str, x: Tensor) -> Tensor:
    width = x.shape[-1]
    return F.layer_norm(x, [width], gain(t, name, width), t.parameter(f"{name}.bias", width))


def rms_norm(t: Tensors, name: str, x: Tensor) -> Tensor:
    # PyTorch's default epsilon depends on the type, and the library has that of float32.
    width = x.shape[-1]
    return F.rms_norm(x, [width], gain(t, name, width), torch.finfo(torch.float32).eps)


def embedding(t: Tensors, name: str, indices: Tensor, classes: int, width: int) -> Tensor:
    return F.embedding(indices, t.parameter(f"{name}.weight", classes, width))


def attention(t: Tensors, name: str, x: Tensor, heads: int) -> Tensor:
    width = x.shape[-1]
    query, key, value = linear(t, f"{name}.qkv", x, 3 * width).chunk(3, -1)
    return linear(t, f"{name}.proj", attend(query, key, value, heads, True), width)


CASES: dict[str, Case] = {
    "linear": lambda t: linear(t, "0", t.input("a", 7), 5),
    "conv": lambda t: conv(t, "0", t.input("a", 2, 5, 4), 3),
    "batch_norm": lambda t: batch_norm(t, "0", t.input("a", 7, low=-1)),
    "batch_norm_of_images": lambda t: batch_norm(t, "0", t.input("a", 3, 2, 5, low=-1)),
    "layer_norm": lambda t: layer_norm(t, "0", t.input("a", 2, 9, low=-1)),
    # The variance of these inputs is near epsilon, so a wrong epsilon changes the output.
    "layer_norm_of_small_values": lambda t: layer_norm(
        t, "0", t.input("a", 9, low=-0.01, high=0.01)
    ),
    "rms_norm": lambda t: rms_norm(t, "0", t.input("a", 2, 9, low=-1)),
    "embedding": lambda t: embedding(t, "0", t.indices("a", 3, classes=5), 5, 6),
    "attention": lambda t: attention(t, "0", t.input("a", 3, 6), 2),
    "conv_grouped": lambda t: from_module(
        t, "0", nn.Conv2d(4, 6, 3, padding=1, groups=2), t.input("a", 4, 3, 4)
    ),
    "conv_transposed": lambda t: from_module(
        t, "0", nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2), t.input("a", 4, 2, 3)
    ),
    "conv_1d": lambda t: from_module(t, "0", nn.Conv1d(4, 6, 3, 2, 1, groups=2), t.input("a", 4, 9)),
    "conv_1d_transposed": lambda t: from_module(
        t, "0", nn.ConvTranspose1d(4, 6, 3, 2, 1, output_padding=1, groups=2), t.input("a", 4, 5)
    ),
    "group_norm": lambda t: from_module(t, "0", nn.GroupNorm(2, 6), t.input("a", 6, 2, 3, low=-1)),
    "batch_norm_tuned": lambda t: batch_norm(t, "0", t.input("a", 3, 5, low=-1), 0.4, 0.25),
    "layer_norm_tuned": lambda t: from_module(t, "0", nn.LayerNorm(9, 0.25), t.input("a", 9)),
    "rms_norm_tuned": lambda t: from_module(t, "0", nn.RMSNorm(9, 0.25), t.input("a", 9)),
    "gru": lambda t: from_module(t, "0", nn.GRU(3, 5, batch_first=True), t.input("a", 5, 3))[0],
    "lstm_last": lambda t: from_module(
        t, "0", nn.LSTM(3, 5, 2, batch_first=True), t.input("a", 5, 3)
    )[0][:, -1],
    "gru_with_state": gru_with_state,
    "lstm_with_state": lstm_with_state,
}

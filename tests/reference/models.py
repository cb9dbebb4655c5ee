"""Whole models. test_models.c has a row for each case."""

import torch.nn.functional as F
from torch import Tensor

from layers import attention, batch_norm, conv, embedding, layer_norm, linear
from tensors import Case, Tensors


def mlp(t: Tensors) -> Tensor:
    x = F.relu(linear(t, "0", t.input("a", 11), 9))
    return linear(t, "4", F.relu(linear(t, "2", x, 7)), 3)


def cnn(t: Tensors) -> Tensor:
    x = batch_norm(t, "1", conv(t, "0", t.input("a", 1, 9, 8), 3))
    x = F.max_pool2d(F.relu(x), 2)
    x = F.avg_pool2d(conv(t, "4", x, 4, stride=2).tanh(), 2)
    return linear(t, "8", x.flatten(1), 3)


def gpt(t: Tensors) -> Tensor:
    time, classes, width = 5, 7, 8
    x = embedding(t, "tokens", t.indices("a", time, classes=classes), classes, width)
    x = x + t.parameter("positions.weight", time, width)
    for block in ("blocks.0", "blocks.1"):
        x = x + attention(t, block, layer_norm(t, f"{block}.norm1", x), heads=2)
        hidden = linear(t, f"{block}.up", layer_norm(t, f"{block}.norm2", x), 4 * width)
        x = x + linear(t, f"{block}.down", F.gelu(hidden, approximate="tanh"), width)
    return F.linear(layer_norm(t, "norm", x), t.parameter("tokens.weight", classes, width))


CASES: dict[str, Case] = {"mlp": mlp, "cnn": cnn, "gpt": gpt}

"""Single ops. test_ops.c has a row for each case."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tensors import ROWS, Case, Tensors


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool) -> Tensor:
    """Attention on [ROWS, time, width], where each head has width / heads adjacent columns."""
    q, k, v = (x.reshape(ROWS, x.shape[1], heads, -1).transpose(1, 2) for x in (query, key, value))
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(1, 2).flatten(2)


def stop_gradient(t: Tensors) -> Tensor:
    a = t.input("a", 9)
    return a * a.detach()


CASES: dict[str, Case] = {
    "add": lambda t: t.input("a", 3, 5) + t.parameter("b", 5),
    "sub": lambda t: t.input("a", 3, 1) - t.input("b", 1, 5),
    "mul": lambda t: t.input("a", 3, 5) * t.parameter("b", 3, 1),
    "div": lambda t: t.input("a", 9) / t.input("b", 9, low=0.5),
    "maximum": lambda t: t.input("a", 9).maximum(t.input("b", 9)),
    "relu": lambda t: F.relu(t.input("a", 9)),
    "gelu": lambda t: F.gelu(t.input("a", 9), approximate="tanh"),
    "tanh": lambda t: t.input("a", 9).tanh(),
    "sigmoid": lambda t: t.input("a", 9).sigmoid(),
    "silu": lambda t: F.silu(t.input("a", 9)),
    "exp": lambda t: t.input("a", 9).exp(),
    "log": lambda t: t.input("a", 9, low=0.1).log(),
    "sqrt": lambda t: t.input("a", 9, low=0.1).sqrt(),
    "abs": lambda t: t.input("a", 9).abs(),
    "softmax": lambda t: t.input("a", 2, 7).softmax(-1),
    "stop_gradient": stop_gradient,
    "matmul": lambda t: t.input("a", 3, 5) @ t.parameter("b", 5, 6),
    "matmul_stacked": lambda t: t.input("a", 3, 5) @ t.input("b", 5, 2),
    "transpose": lambda t: t.input("a", 2, 3, 5).transpose(1, 3),
    "flatten": lambda t: t.input("a", 3, 5).flatten(1),
    "slice": lambda t: t.input("a", 6, 3)[:, 2:5],
    "concat": lambda t: torch.cat([t.input("a", 2, 3), t.input("b", 2, 5)], -1),
    "sum": lambda t: t.input("a", 9, low=0).sum(),
    "mean": lambda t: t.input("a", 9, low=0).mean(),
    "sum_axis": lambda t: t.input("a", 3, 5).sum(1, keepdim=True),
    "mean_over_batch": lambda t: t.input("a", 9).mean(0, keepdim=True),
    "convolve": lambda t: F.conv2d(t.input("a", 2, 6, 5), t.parameter("b", 3, 2, 3, 2), None, 2, 1),
    "max_pool": lambda t: F.max_pool2d(t.input("a", 2, 6, 5), 3, 2),
    "avg_pool": lambda t: F.avg_pool2d(t.input("a", 2, 6, 5), 3, 2),
    "lookup": lambda t: F.embedding(t.indices("b", 3, classes=5), t.parameter("a", 5, 6)),
    "attend": lambda t: attend(
        t.input("a", 2, 6), t.input("b", 3, 6), t.input("c", 3, 6), 2, False
    ),
    "attend_causal": lambda t: attend(
        t.input("a", 3, 6), t.input("b", 3, 6), t.input("c", 3, 6), 2, True
    ),
}

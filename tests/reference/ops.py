"""Single ops. test_ops.c has a row for each case."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from tensors import ROWS, Case, Tensors


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, causal: bool, mask: Tensor | None = None
) -> Tensor:
    """Attention on [ROWS, time, width], where each head has query width / heads adjacent columns."""
    size = query.shape[-1] // heads
    q, k, v = (x.reshape(ROWS, x.shape[1], -1, size).transpose(1, 2) for x in (query, key, value))
    mixed = F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, enable_gqa=True)
    return mixed.transpose(1, 2).flatten(2)


def attend_masked(t: Tensors) -> Tensor:
    """Each query sees the keys up to its own index in "c", and the keys are also the values."""
    mask = torch.arange(5) <= t.indices("c", 1, 3, 1, classes=5)
    return attend(t.input("a", 3, 8), t.input("b", 5, 4), t.input("b", 5, 4), 4, False, mask)


def rotary(x: Tensor, heads: int, base: float, positions: Tensor) -> Tensor:
    """Turns each pair of elements (i, i + size / 2) of a head as one complex number."""
    real, imaginary = x.unflatten(-1, (heads, -1)).chunk(2, -1)
    half = real.shape[-1]
    angles = positions[..., None, None] * base ** (-torch.arange(half).double() / half)
    turned = torch.complex(real, imaginary) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1).flatten(2)


def compared(comparison: Callable[[Tensor, Tensor], Tensor]) -> Case:
    """A comparison has no gradient, so it multiplies its first operand."""

    def case(t: Tensors) -> Tensor:
        a = t.whole_numbers("a", 9)
        return (a + 3) * comparison(a, t.whole_numbers("b", 9))

    return case


def gather_largest(t: Tensors) -> Tensor:
    return t.input("b", 5, 3).gather(1, t.whole_numbers("a", 5, 3).argmax(1, keepdim=True))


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
    "attend_grouped": lambda t: attend(
        t.input("a", 3, 12), t.input("b", 3, 4), t.input("c", 3, 4), 6, True
    ),
    "attend_masked": attend_masked,
    "rotary": lambda t: rotary(t.input("a", 5, 12), 2, 100, torch.arange(5)),
    "rotary_at_positions": lambda t: rotary(
        t.input("a", 3, 8), 2, 10000, t.indices("b", 3, classes=50)
    ),
    "constant_tensor": lambda t: t.input("a", 2, 3) * torch.tensor([[1, -2, 0.5], [3, 0, -1]]),
    "one_hot": lambda t: t.input("a", 3, 5) * F.one_hot(t.indices("b", 3, classes=5), 5),
    "gather": lambda t: t.input("a", 5, 3).gather(1, t.indices("b", 2, 3, classes=5)),
    "gather_without_axis": lambda t: t.input("a", 5)[torch.arange(ROWS), t.indices("b", classes=5)],
    "argmax": gather_largest,
    "equal": compared(torch.eq),
    "greater": compared(torch.gt),
    "greater_equal": compared(torch.ge),
    "less": compared(torch.lt),
    "less_equal": compared(torch.le),
    "where": lambda t: torch.where(
        t.whole_numbers("a", 3, 1) != 0, t.input("b", 3, 5), t.parameter("c", 5)
    ),
    "maximum_with_ties": lambda t: t.whole_numbers("a", 9).maximum(t.whole_numbers("b", 9)),
    "minimum": lambda t: t.whole_numbers("a", 9).minimum(t.whole_numbers("b", 9)),
    "clamp": lambda t: t.whole_numbers("a", 9).clamp(-1, 1),
    "neg": lambda t: -t.input("a", 9),
    "sign": lambda t: t.whole_numbers("a", 9).detach().sign() * t.input("b", 9),
    "pow_whole": lambda t: t.input("a", 9).pow(5),
    "pow_negative": lambda t: t.input("a", 9, low=0.5).pow(-2),
    "pow_fractional": lambda t: t.whole_numbers("a", 9).relu().pow(1.5),
    "sin": lambda t: t.input("a", 9, low=-7, high=7).sin(),
    "cos": lambda t: t.input("a", 9, low=-7, high=7).cos(),
    "leaky_relu": lambda t: F.leaky_relu(t.whole_numbers("a", 9), 0.2),
    "softplus": lambda t: F.softplus(t.input("a", 9, low=-15, high=15)),
    # The exponentials of these inputs would overflow fp16.
    "log_softmax": lambda t: t.input("a", 2, 7, low=10, high=16).log_softmax(-1),
    "logsumexp": lambda t: t.input("a", 5, 3, low=10, high=16).logsumexp(1, keepdim=True),
    "max_axis": lambda t: t.whole_numbers("a", 5, 3).amax(1, keepdim=True),
    "permute": lambda t: t.input("a", 2, 3, 5).permute(0, 3, 1, 2),
    "pad": lambda t: F.pad(t.input("a", 3, 5), (0, 0, 2, 1)),
    # These inputs are negative, so a maximum that counted the padding would be 0.
    "max_pool_padded": lambda t: F.max_pool2d(t.input("a", 2, 6, 5, high=-0.1), 3, 2, 1),
    "avg_pool_padded": lambda t: F.avg_pool2d(t.input("a", 2, 6, 5), 3, 2, 1),
    "global_max_pool": lambda t: F.adaptive_max_pool2d(t.input("a", 3, 2, 5), 1),
    "global_avg_pool": lambda t: F.adaptive_avg_pool2d(t.input("a", 3, 2, 5), 1),
    "upsample": lambda t: F.interpolate(t.input("a", 2, 2, 3), scale_factor=3),
}

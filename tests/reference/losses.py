"""Losses. test_losses.c has a row for each case."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tensors import Case, Tensors

CLASS_WEIGHTS = torch.tensor([0.5, 2, 1, 3, 0.25]).double()


def probabilities(t: Tensors) -> Tensor:
    return t.input("b", 5).softmax(-1)


def kl_divergence_with_zeros(t: Tensors) -> Tensor:
    target = t.whole_numbers("b", 5).detach().relu()
    return F.kl_div(t.input("a", 5), target, reduction="sum")


CASES: dict[str, Case] = {
    "cross_entropy": lambda t: F.cross_entropy(t.input("a", 7), t.indices("b", classes=7)),
    "cross_entropy_smoothed": lambda t: F.cross_entropy(
        t.input("a", 7), t.indices("b", classes=7), label_smoothing=0.2
    ),
    "cross_entropy_of_sequences": lambda t: F.cross_entropy(
        t.input("a", 3, 5).transpose(1, 2), t.indices("b", 3, classes=5)
    ),
    "mse": lambda t: F.mse_loss(t.input("a", 5), t.input("b", 5)),
    "binary_cross_entropy": lambda t: F.binary_cross_entropy_with_logits(
        t.input("a", 5), t.input("b", 5, low=0, high=1)
    ),
    "cross_entropy_soft": lambda t: F.cross_entropy(t.input("a", 5), probabilities(t)),
    "cross_entropy_soft_weighted_smoothed": lambda t: F.cross_entropy(
        t.input("a", 5), probabilities(t), CLASS_WEIGHTS, label_smoothing=0.2
    ),
    "cross_entropy_weighted": lambda t: F.cross_entropy(
        t.input("a", 5), t.indices("b", classes=5), CLASS_WEIGHTS
    ),
    "cross_entropy_ignored": lambda t: F.cross_entropy(
        t.input("a", 3, 5).transpose(1, 2), t.labels("b", 3, classes=5), ignore_index=-1
    ),
    "cross_entropy_ignored_weighted_smoothed": lambda t: F.cross_entropy(
        t.input("a", 3, 5).transpose(1, 2),
        t.labels("b", 3, classes=5),
        CLASS_WEIGHTS,
        ignore_index=-1,
        label_smoothing=0.2,
    ),
    "cross_entropy_per_sample": lambda t: F.cross_entropy(
        t.input("a", 3, 5).transpose(1, 2),
        t.labels("b", 3, classes=5),
        ignore_index=-1,
        reduction="none",
    ).sum(1),
    "mse_per_sample": lambda t: F.mse_loss(
        t.input("a", 2, 5), t.input("b", 2, 5), reduction="none"
    ).sum((1, 2)),
    "binary_cross_entropy_summed": lambda t: F.binary_cross_entropy_with_logits(
        t.input("a", 5), t.input("b", 5, low=0, high=1), reduction="sum"
    ),
    "l1": lambda t: F.l1_loss(t.input("a", 5), t.input("b", 5)),
    "huber": lambda t: F.huber_loss(t.input("a", 5), t.input("b", 5), "none", delta=0.75),
    "kl_divergence": lambda t: F.kl_div(
        t.input("a", 5).log_softmax(-1), probabilities(t), reduction="batchmean"
    ),
    "kl_divergence_with_zeros": kl_divergence_with_zeros,
}

"""Losses. test_losses.c has a row for each case."""

import torch.nn.functional as F

from tensors import Case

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
}

"""Draws the tensors that a reference case asks for, and remembers them."""

import zlib
from collections.abc import Callable

import torch
from torch import Tensor

ROWS = 4  # The batch size of every case.


class Tensors:
    """Each method draws a tensor the first time that its name is asked for.

    The values depend only on the names of the case and the tensor, so adding a case changes no
    other. They are float64 numbers that fp16 holds exactly, so every backend starts from the same
    values.
    """

    def __init__(self, case: str) -> None:
        self.case = case
        self.training = True
        self.drawn: dict[str, Tensor] = {}  # The keys are "KIND/NAME".
        self.classes: dict[str, int] = {}  # For each tensor of indices.

    def uniform(self, name: str, shape: tuple[int, ...], low: float, high: float) -> Tensor:
        """Draws values without remembering them."""
        generator = torch.Generator().manual_seed(zlib.crc32(f"{self.case}/{name}".encode()))
        values = torch.rand(shape, generator=generator, dtype=torch.float64)
        return (low + (high - low) * values).half().double()

    def input(self, name: str, *shape: int, low: float = -2, high: float = 2) -> Tensor:
        """An input of [ROWS, *shape], whose gradient is recorded."""
        values = self.uniform(name, (ROWS, *shape), low, high)
        return self.drawn.setdefault(f"input/{name}", values.requires_grad_())

    def indices(self, name: str, *shape: int, classes: int) -> Tensor:
        """Labels or tokens of [ROWS, *shape]."""
        self.classes[name] = classes
        values = self.uniform(name, (ROWS, *shape), 0, classes).long().clamp(max=classes - 1)
        return self.drawn.setdefault(f"input/{name}", values)

    def labels(self, name: str, *shape: int, classes: int) -> Tensor:
        """Indices of which every third is -1, the ignored label."""
        values = self.indices(name, *shape, classes=classes)
        values.view(-1)[1::3] = -1
        return values

    def whole_numbers(self, name: str, *shape: int) -> Tensor:
        """An input of the numbers from -2 to 2, which has many ties."""
        values = self.uniform(name, (ROWS, *shape), -2.5, 2.5).round()
        return self.drawn.setdefault(f"input/{name}", values.requires_grad_())

    def parameter(self, name: str, *shape: int, low: float = -0.5, high: float = 0.5) -> Tensor:
        """A trained parameter, whose gradient is recorded."""
        values = self.uniform(name, shape, low, high)
        return self.drawn.setdefault(f"parameter/{name}", values.requires_grad_())

    def statistic(self, name: str, *shape: int, low: float, high: float) -> Tensor:
        """A running statistic, which the case changes in place while training."""
        return self.drawn.setdefault(f"statistic/{name}", self.uniform(name, shape, low, high))


# A case computes its output from the tensors that it asks for. It calls its operands "a", "b" and
# "c", and gives the parameters of layers the names that the library gives them.
Case = Callable[[Tensors], Tensor]

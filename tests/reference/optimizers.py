"""Short training runs of one small model. test_optimizers.c has a row for each run."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Optimizer, RMSprop
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, LRScheduler, StepLR

from layers import linear
from tensors import ROWS, Tensors

STEPS, FEATURES, HIDDEN, CLASSES = 12, 6, 7, 3


@dataclass
class Run:
    optimizer: Callable[[list[Tensor]], Optimizer]
    schedule: Callable[[Optimizer], LRScheduler] | None = None
    clip_norm: float | None = None


def decay_matrices_only(parameters: list[Tensor]) -> Optimizer:
    matrices = {"params": [p for p in parameters if p.dim() > 1], "weight_decay": 0.5}
    vectors = {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0}
    return AdamW([matrices, vectors], lr=0.02)


RUNS: dict[str, Run] = {
    "sgd": Run(lambda p: SGD(p, lr=0.1)),
    "sgd_momentum": Run(lambda p: SGD(p, lr=0.1, momentum=0.8)),
    "sgd_nesterov": Run(lambda p: SGD(p, lr=0.1, momentum=0.8, nesterov=True, weight_decay=0.1)),
    "adam": Run(lambda p: Adam(p, lr=0.02)),
    "adam_tuned": Run(lambda p: Adam(p, lr=0.02, betas=(0.7, 0.9), eps=0.01, weight_decay=0.1)),
    "adamw": Run(lambda p: AdamW(p, lr=0.02)),
    "adamw_matrices_only": Run(decay_matrices_only),
    "rmsprop": Run(lambda p: RMSprop(p, lr=0.01)),
    "rmsprop_momentum": Run(lambda p: RMSprop(p, lr=0.005, momentum=0.5, weight_decay=0.1)),
    "step_schedule": Run(lambda p: SGD(p, lr=0.1), lambda o: StepLR(o, 5, gamma=0.5)),
    "cosine_schedule": Run(lambda p: SGD(p, lr=0.1), lambda o: CosineAnnealingLR(o, STEPS, 0.01)),
    "warmup": Run(lambda p: SGD(p, lr=0.1), lambda o: LinearLR(o, 1 / 5, total_iters=4)),
    "clipping": Run(lambda p: SGD(p, lr=0.1), clip_norm=0.8),
}


def train(name: str, run: Run) -> dict[str, Tensor]:
    """Returns the batches, each step's loss and rate, and the parameters before and after."""
    t = Tensors(name)
    inputs = t.uniform("x", (STEPS, ROWS, FEATURES), -2, 2)
    labels = inputs[..., :CLASSES].argmax(-1)

    def loss_at(step: int) -> Tensor:
        hidden = linear(t, "0", inputs[step], HIDDEN).tanh()
        return F.cross_entropy(linear(t, "2", hidden, CLASSES), labels[step])

    loss_at(0)  # The first call draws the parameters.
    record = {key: value.clone() for key, value in t.drawn.items()}
    parameters = list(t.drawn.values())
    optimizer = run.optimizer(parameters)
    schedule = run.schedule(optimizer) if run.schedule else None
    losses, rates = [], []
    for step in range(STEPS):
        optimizer.zero_grad()
        losses.append(loss_at(step))
        rates.append(optimizer.param_groups[0]["lr"])
        torch.autograd.backward(losses[-1])
        if run.clip_norm:
            torch.nn.utils.clip_grad_norm_(parameters, run.clip_norm)
        optimizer.step()
        if schedule:
            schedule.step()
    record |= {key.replace("parameter/", "updated/"): value for key, value in t.drawn.items()}
    return record | {
        "inputs": inputs,
        "labels": labels,
        "losses": torch.stack(losses),
        "rates": torch.tensor(rates),
    }

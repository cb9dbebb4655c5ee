"""Short training runs of one small model. test_optimizers.c has a row for each run."""

from collections.abc import Callable
from dataclasses import dataclass
from unittest.mock import patch

import torch
import torch.nn.functional as F
from timm.optim import Lion
from torch import Tensor
from torch.optim import SGD, Adam, AdamW, Muon, Optimizer, RMSprop
from torch.optim.lr_scheduler import CosineAnnealingLR, LinearLR, LRScheduler, StepLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from layers import linear
from tensors import ROWS, Tensors

STEPS, FEATURES, HIDDEN, CLASSES = 12, 6, 7, 3


@dataclass
class Run:
    optimizer: Callable[[list[Tensor]], Optimizer]
    schedule: Callable[[Optimizer], LRScheduler] | None = None
    clip_norm: float | None = None
    average_decay: float | None = None  # The run ends with the moving average as its weights.
    frozen_steps: range = range(0)  # The first layer is frozen in these steps.


def decay_matrices_only(parameters: list[Tensor]) -> Optimizer:
    matrices = {"params": [p for p in parameters if p.dim() > 1], "weight_decay": 0.5}
    vectors = {"params": [p for p in parameters if p.dim() == 1], "weight_decay": 0}
    return AdamW([matrices, vectors], lr=0.02)


def grouped(parameters: list[Tensor]) -> Optimizer:
    first_layer = {"params": parameters[:2], "lr": 0.005, "weight_decay": 2}
    return AdamW([{"params": parameters[2:]}, first_layer], lr=0.02)


def muon(parameters: list[Tensor]) -> Optimizer:
    """torch.optim.Muon takes only matrices, so it runs after each step of AdamW on the rest."""
    vectors = AdamW([p for p in parameters if p.dim() == 1], 0.02, (0.95, 0.999), 1e-8, 0.1)
    matrices = Muon([p for p in parameters if p.dim() == 2], 0.02, adjust_lr_fn="match_rms_adamw")

    def step_matrices(*_: object) -> None:
        # PyTorch orthogonalises in bfloat16, whose rounding would hide a small mistake.
        with patch.object(torch, "bfloat16", torch.float64):
            with patch.object(Tensor, "bfloat16", Tensor.clone):
                matrices.step()
        matrices.zero_grad()

    vectors.register_step_post_hook(step_matrices)
    return vectors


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
    "lion": Run(lambda p: Lion(p, lr=0.01, weight_decay=0.5)),
    "muon": Run(muon),
    "groups": Run(grouped, lambda o: StepLR(o, 5, gamma=0.5)),
    "average": Run(lambda p: Adam(p, lr=0.02), average_decay=0.8),
    "thawed": Run(lambda p: AdamW(p, lr=0.02), frozen_steps=range(2, 7)),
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
    module = torch.nn.ParameterList(parameters)  # This shares the parameters' memory.
    average = AveragedModel(module, multi_avg_fn=get_ema_multi_avg_fn(run.average_decay or 0))
    losses, rates = [], []
    for step in range(STEPS):
        optimizer.zero_grad()
        losses.append(loss_at(step))
        rates.append(optimizer.param_groups[0]["lr"])
        torch.autograd.backward(losses[-1])
        if run.clip_norm:
            torch.nn.utils.clip_grad_norm_(parameters, run.clip_norm)
        if step in run.frozen_steps:
            parameters[0].grad = parameters[1].grad = None
        optimizer.step()
        average.update_parameters(module)
        if schedule:
            schedule.step()
    final = average.parameters() if run.average_decay else parameters
    record |= {key.replace("parameter/", "updated/"): value for key, value in zip(t.drawn, final)}
    return record | {
        "inputs": inputs,
        "labels": labels,
        "losses": torch.stack(losses),
        "rates": torch.tensor(rates),
    }

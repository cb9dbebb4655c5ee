"""Rewrites data/*.safetensors with what PyTorch computes in float64. See README.md."""

from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

import layers
import losses
import models
import ops
import optimizers
from tensors import Case, Tensors

SUBJECTS = {
    "ops": ops.CASES,
    "losses": losses.CASES,
    "layers": layers.CASES,
    "models": models.CASES,
}


def differentiate(name: str, case: Case) -> dict[str, Tensor]:
    """Runs one training pass and then one evaluation, and returns all that a test needs."""
    t = Tensors(name)
    t.training = False
    case(t)  # The first call draws the tensors.
    record = {key: value.clone() for key, value in t.drawn.items()}
    record |= {f"classes/{key}": torch.tensor([count]) for key, count in t.classes.items()}

    t.training = True
    loss = record["output"] = case(t)
    if loss.dim() > 0:
        # Random weights give each element of the output its own gradient.
        record["output_weights"] = t.uniform("output_weights", tuple(loss.shape), -1, 1)
        loss = (loss * record["output_weights"]).mean()
    torch.autograd.backward(loss)
    for key, value in t.drawn.items():
        kind, tensor_name = key.split("/")
        if value.grad is not None:
            record[f"gradient/{tensor_name}"] = value.grad
        if kind == "statistic":
            record[f"updated/{tensor_name}"] = value

    t.training = False
    evaluated = case(t)
    if not torch.equal(evaluated, record["output"]):
        record["evaluation_output"] = evaluated
    return record


def save(subject: str, records: dict[str, dict[str, Tensor]]) -> None:
    tensors = {
        f"{name}/{key}": value.detach().float().contiguous().clone()
        for name, record in records.items()
        for key, value in record.items()
    }
    path = Path(__file__).parent / "data" / f"{subject}.safetensors"
    save_file(tensors, path, {"torch": str(torch.__version__)})


def main() -> None:
    for subject, cases in SUBJECTS.items():
        save(subject, {name: differentiate(name, case) for name, case in cases.items()})
    save("optimizers", {name: optimizers.train(name, run) for name, run in optimizers.RUNS.items()})


if __name__ == "__main__":
    main()

"""The workloads in PyTorch and JAX, each in its fastest form.

Data is in memory as floats, and compiling and warming up are not timed. speed.py keeps one of these
processes for each library: it sends a JSON request on a line, and reads the result from a line.
"""

from __future__ import annotations

import functools
import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from workloads import CLASSES, SIDE, WORKLOADS, Array, Workload, load

Tree = Any
WARM_UP_STEPS = 5
SCANNED_STEPS = 25  # Enough to hide the dispatch.


def batches(samples: int, workload: Workload, steps: int) -> Array:
    """Shuffled row numbers, as [steps, batch]. An epoch's short last batch is dropped."""
    random = np.random.default_rng(0)
    each = samples // workload.batch
    epochs = [random.permutation(samples)[: each * workload.batch] for _ in range(0, steps, each)]
    return np.concatenate(epochs).reshape(-1, workload.batch)[:steps]


def torch_model(torch: Any, workload: Workload) -> Any:
    nn = torch.nn
    activation = nn.ReLU if workload.activation == "relu" else nn.Tanh
    layers = []
    inputs = 1 if workload.convolutional else workload.inputs
    for width in workload.widths:
        if workload.convolutional:
            layers += [nn.Conv2d(inputs, width, 3, padding=1), activation(), nn.MaxPool2d(2)]
        else:
            layers += [nn.Linear(inputs, width), activation()]
        inputs = width
    if workload.convolutional:
        layers.append(nn.Flatten())
    model = nn.Sequential(*layers, nn.Linear(workload.features, CLASSES))
    return model.to(memory_format=torch.channels_last)


def run_torch(
    workload: Workload, data: dict[str, Array], steps: int, threads: int
) -> tuple[float, Array]:
    torch: Any = importlib.import_module("torch")
    torch.set_num_threads(threads)
    shape = (-1, 1, SIDE, SIDE) if workload.convolutional else (-1, workload.inputs)
    x = torch.from_numpy(data["x_train"]).reshape(shape)
    y = torch.from_numpy(data["y_train"]).long()

    def train(count: int) -> tuple[Any, float]:
        torch.manual_seed(0)
        model = torch_model(torch, workload)
        if workload.optimizer == "sgd":
            optimizer = torch.optim.SGD(model.parameters(), workload.lr, momentum=0.9, fused=True)
        else:
            optimizer = torch.optim.Adam(model.parameters(), workload.lr, fused=True)
        start = time.perf_counter()
        for rows in torch.from_numpy(batches(len(x), workload, count)):
            optimizer.zero_grad()
            logits = model(x.index_select(0, rows))
            torch.nn.functional.cross_entropy(logits, y.index_select(0, rows)).backward()
            optimizer.step()
        return model, time.perf_counter() - start

    train(WARM_UP_STEPS)
    model, seconds = train(steps)
    with torch.no_grad():
        test = torch.from_numpy(data["x_test"]).reshape(shape)
        return seconds, torch.cat([model(part) for part in test.split(500)]).numpy()


class JaxTrainer:
    """A step compiled on its own, or many compiled as one scan."""

    def __init__(self, workload: Workload) -> None:
        self.jax: Any = importlib.import_module("jax")
        self.workload = workload
        self.step = self.jax.jit(self.take_step, donate_argnums=0)
        self.scan = self.jax.jit(self.take_steps, donate_argnums=0)
        self.predict = self.jax.jit(self.logits)

    def initial_state(self) -> Tree:
        workload, jnp = self.workload, self.jax.numpy
        first = 1 if workload.convolutional else workload.inputs
        kernel = (3, 3) if workload.convolutional else ()
        shapes = [(*kernel, a, b) for a, b in zip((first, *workload.widths), workload.widths)]
        random = np.random.default_rng(0)
        layers = []
        for shape in [*shapes, (workload.features, CLASSES)]:
            bound = float(np.prod(shape[:-1])) ** -0.5
            drawn = [random.uniform(-bound, bound, size) for size in (shape, shape[-1])]
            layers.append([jnp.asarray(values, jnp.float32) for values in drawn])
        zeros = functools.partial(self.jax.tree.map, jnp.zeros_like, layers)
        return layers, zeros(), zeros(), jnp.zeros((), jnp.float32)

    def logits(self, layers: Tree, x: Array) -> Array:
        activation = getattr(self.jax.nn, self.workload.activation)
        for weight, bias in layers[:-1]:
            if self.workload.convolutional:
                x = self.jax.lax.conv_general_dilated(
                    x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
                )
                half = x.shape[1] // 2
                x = activation(x + bias).reshape(len(x), half, 2, half, 2, -1).max(axis=(2, 4))
            else:
                x = activation(x @ weight + bias)
        weight, bias = layers[-1]
        return x.reshape(len(x), -1) @ weight + bias

    def loss(self, layers: Tree, x: Array, y: Array) -> Array:
        scores = self.jax.nn.log_softmax(self.logits(layers, x))
        return -self.jax.numpy.take_along_axis(scores, y[:, None], axis=1).mean()

    def take_step(self, state: Tree, rows: Array, x: Array, y: Array) -> Tree:
        layers, means, squares, count = state
        each, lr = self.jax.tree.map, self.workload.lr
        gradients = self.jax.grad(self.loss)(layers, x[rows], y[rows])
        if self.workload.optimizer == "sgd":
            means = each(lambda mean, g: 0.9 * mean + g, means, gradients)
            return each(lambda value, mean: value - lr * mean, layers, means), means, squares, count
        count += 1
        means = each(lambda mean, g: 0.9 * mean + 0.1 * g, means, gradients)
        squares = each(lambda square, g: 0.999 * square + 0.001 * g * g, squares, gradients)
        rate, correction = lr / (1 - 0.9**count), (1 - 0.999**count) ** -0.5

        def move(value: Array, mean: Array, square: Array) -> Array:
            return value - rate * mean / (self.jax.numpy.sqrt(square) * correction + 1e-8)

        return each(move, layers, means, squares), means, squares, count

    def take_steps(self, state: Tree, order: Array, x: Array, y: Array) -> Tree:
        def body(carried: Tree, rows: Array) -> tuple[Tree, None]:
            return self.take_step(carried, rows, x, y), None

        return self.jax.lax.scan(body, state, order)[0]

    def run(self, data: dict[str, Array], steps: int, scanned: int) -> tuple[float, Array]:
        """Scans `scanned` steps at a time, if that is over 1, and takes the rest one by one."""
        workload = self.workload
        shape = (-1, SIDE, SIDE, 1) if workload.convolutional else (-1, workload.inputs)
        x = self.jax.numpy.asarray(data["x_train"].reshape(shape))
        y = self.jax.numpy.asarray(data["y_train"])

        def train(count: int) -> tuple[Tree, float]:
            state = self.jax.block_until_ready(self.initial_state())
            start = time.perf_counter()
            order = batches(len(x), workload, count).astype(np.int32)
            whole = count // scanned * scanned if scanned > 1 else 0
            for first in range(0, whole, scanned):
                state = self.scan(state, order[first : first + scanned], x, y)
            for rows in order[whole:]:
                state = self.step(state, rows, x, y)
            return self.jax.block_until_ready(state)[0], time.perf_counter() - start

        train(scanned + 1)
        layers, seconds = train(steps)
        parts = np.array_split(data["x_test"].reshape(shape), 20)
        return seconds, np.concatenate([self.predict(layers, part) for part in parts])


cached_data = functools.lru_cache(maxsize=1)(load)
cached_trainer = functools.lru_cache(maxsize=1)(JaxTrainer)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    peer, steps = request["peer"], request["steps"]
    workload, data = WORKLOADS[request["workload"]], cached_data(Path(request["data"]))
    if peer == "torch":
        seconds, logits = run_torch(workload, data, steps, request["threads"])
    else:
        scanned = min(steps, SCANNED_STEPS) if peer == "jax-scan" else 1
        seconds, logits = cached_trainer(workload).run(data, steps, scanned)
    return {
        "us_per_step": seconds / steps * 1e6,
        "test_accuracy": float((logits.argmax(1) == data["y_test"]).mean()),
    }


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)

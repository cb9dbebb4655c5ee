#!/usr/bin/env python3
"""Compares ane-train's default run on six published tables with scikit-learn's MLP.

Each holds out a fifth of the rows, and the scores are means over ten seeds. scikit-learn gets the
columns that ane-train keeps, imputed and scaled as usual, and trains until it converges. Exits
with 1 if ane-train is more than 3 points of accuracy, or 15% of the RMSE, behind.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import pandas as pd
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

SEEDS = range(10)
HELD_OUT = 0.2
MOST_EPOCHS = 5000


class Table(NamedTuple):
    file: str
    label: str
    has_classes: bool
    left_out: list[str]
    reading: dict[str, Any]  # These are options of pandas.read_csv().


TABLES = [
    Table("titanic.csv", "Survived", True, ["PassengerId", "Name", "Ticket", "Cabin"], {}),
    Table("penguins.csv", "species", True, [], {}),
    Table("auto-mpg.data", "mpg", False, ["car_name"], {"sep": r"\s+", "na_values": "?"}),
    Table("bike-days.csv", "cnt", False, ["instant"], {"parse_dates": ["dteday"]}),
    Table("glass.data", "11", True, ["1"], {"names": [str(i) for i in range(1, 12)]}),
    Table("iris.csv", "species", True, [], {}),
]


def our_score(command: str, folder: Path, table: Table, seed: int) -> float:
    flags = f"--validation {HELD_OUT} --seed {seed} --backend cpu --threads 1 --json --quiet"
    data = ["--data", str(folder / table.file), "--label", table.label]
    run = subprocess.run([command, "train", *data, *flags.split()], capture_output=True, check=True)
    key = "validation_accuracy" if table.has_classes else "validation_rmse"
    return float(json.loads(run.stdout)[key])


def their_score(folder: Path, table: Table, seed: int) -> float:
    x = pd.read_csv(folder / table.file, **table.reading).drop(columns=table.left_out)
    y = x.pop(table.label)
    for name in x.select_dtypes("datetime"):
        x[name] = (x[name] - x[name].min()).dt.days
    numbers = list(x.select_dtypes("number"))
    words = [name for name in x if name not in numbers]
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), words),
    )
    if table.has_classes:
        network = MLPClassifier(max_iter=MOST_EPOCHS, random_state=seed)
    else:
        regressor = MLPRegressor(max_iter=MOST_EPOCHS, random_state=seed)
        network = TransformedTargetRegressor(regressor, transformer=StandardScaler())
    x_train, x_held, y_train, y_held = train_test_split(x, y, test_size=HELD_OUT, random_state=seed)
    answers = make_pipeline(columns, network).fit(x_train, y_train).predict(x_held)
    return float((accuracy_score if table.has_classes else root_mean_squared_error)(y_held, answers))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds " + ", ".join(t.file for t in TABLES))
    parser.add_argument("--command", default="build/ane-train")
    arguments = parser.parse_args()
    print("| table | score | ane-train | scikit-learn |\n|---|---|---:|---:|")
    missed = []
    for table in TABLES:
        ours = mean(our_score(arguments.command, arguments.folder, table, seed) for seed in SEEDS)
        theirs = mean(their_score(arguments.folder, table, seed) for seed in SEEDS)
        if table.has_classes:
            print(f"| {table.file} | accuracy | {ours:.1%} | {theirs:.1%} |", flush=True)
        else:
            print(f"| {table.file} | RMSE | {ours:.3g} | {theirs:.3g} |", flush=True)
        if ours < theirs - 0.03 if table.has_classes else ours > 1.15 * theirs:
            missed.append(table.file)
    if missed:
        print("Behind on", ", ".join(missed), file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())

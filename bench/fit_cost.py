#!/usr/bin/env python3
"""Fit the constants of ane_train/cost/chips.c to published timings, and print them.

    bench/fit_cost.py build/tests/test_mil_hardware_timings

That program rebuilds and counts the programs of the rows marked `fit`, and prints no other row.
The fit minimises the sum of log(estimate / published time) squared.
"""
import csv
import math
import subprocess
import sys
from dataclasses import dataclass

Constants = dict[str, float]

# The search starts from these round figures. Times are in seconds and rates are per second.
START: Constants = {
    "SLOW_DISPATCH": 1e-4, "FAST_DISPATCH": 1e-4, "PORT_SECONDS": 1e-5,
    "M1_RATE": 1e13, "M2_RATE": 1e13, "M5_RATE": 1e13,
    "ENGINE_BANDWIDTH": 6e10, "COPY_BANDWIDTH": 1e10,
}

# Each chip has a dispatch time, a rate of arithmetic for one engine, and a number of engines.
CHIPS = {
    "M1": ("SLOW_DISPATCH", "M1_RATE", 1), "M2": ("FAST_DISPATCH", "M2_RATE", 1),
    "M3": ("FAST_DISPATCH", "M2_RATE", 1), "M4": ("FAST_DISPATCH", "M2_RATE", 1),
    "M5": ("FAST_DISPATCH", "M5_RATE", 1), "M6": ("SLOW_DISPATCH", "M5_RATE", 2),
}


@dataclass(frozen=True)
class Timing:
    chip: str
    seconds: float
    ports: float
    operations: float
    engine_bytes: float
    copied_bytes: float


def read_timings(program: str) -> list[Timing]:
    table = subprocess.check_output([program, "--counts"], text=True).splitlines()
    return [Timing(row[0], *map(float, row[1:])) for row in csv.reader(table[1:], delimiter="\t")]


def estimate(constants: Constants, timing: Timing) -> float:
    dispatch, rate, engines = CHIPS[timing.chip]
    work = max(timing.operations / constants[rate], timing.engine_bytes / constants["ENGINE_BANDWIDTH"])
    copying = timing.copied_bytes / constants["COPY_BANDWIDTH"]
    return constants[dispatch] + timing.ports * constants["PORT_SECONDS"] + work / engines + copying


def misfit(constants: Constants, timings: list[Timing]) -> float:
    return sum(math.log(estimate(constants, timing) / timing.seconds) ** 2 for timing in timings)


def fit(timings: list[Timing]) -> Constants:
    """Scale one constant at a time for as long as that helps, in ever smaller steps."""
    # Timings that are bound by memory put no upper limit on a rate, so no constant may exceed the
    # highest rate that any timing shows.
    highest_rate = max(timing.operations / timing.seconds for timing in timings)
    best, step = START, 0.5
    while step > 1e-4:
        trials = [best | {name: min(value * math.exp(change), highest_rate)}
                  for name, value in best.items() for change in (-step, step)]
        trial = min(trials, key=lambda constants: misfit(constants, timings))
        if misfit(trial, timings) < misfit(best, timings):
            best = trial
        else:
            step /= 2
    return best


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for constant, fitted in fit(read_timings(sys.argv[1])).items():
        print(f"#define {constant} {fitted:.1e}")

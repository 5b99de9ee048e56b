"""How often `lsc compare` says "beats" on simulated studies, wrongly and rightly."""

import argparse

import numpy as np

from lsc_rllib.report.significance import wins

rng = np.random.default_rng(0)
SHAPES = {
    "normal": lambda n: rng.normal(size=n),
    "skewed": lambda n: rng.exponential(size=n),
    "two-peaked": lambda n: rng.normal(size=n) + 10 * rng.integers(2, size=n),
}
SEEDS = {
    "2 methods, 5 seeds": [5] * 2,
    "2 methods, 5 and 20 seeds": [5, 20],
    "4 methods, 5 seeds": [5] * 4,
    "11 methods, 5 seeds": [5] * 11,
    "11 methods, 10 seeds": [10] * 11,
    "11 methods, 5 to 20 seeds": [5, 10, 20] * 3 + [5, 10],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--studies", type=int, default=4000)
studies = range(parser.parse_args().studies)

print(f"Studies of identical methods with any verdict: {', '.join(SHAPES)}")
for name, counts in SEEDS.items():
    rates = [np.mean([wins([*map(f, counts)]).any() for _ in studies]) for f in SHAPES.values()]
    print(f"  {name:<28}", *(f"{rate:6.1%}" for rate in rates))

print("Pairs found, where one of 11 methods with 5 normal seeds leads by so many deviations")
for lead in (2, 3, 4, 5, 6):
    found = [wins([*rng.normal(size=(11, 5)) + lead * np.eye(11, 1)])[0, 1:] for _ in studies]
    print(f"  {lead}: {np.mean(found):.1%}")

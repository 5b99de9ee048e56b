"""Draws the pictures in docs/ from the results in studies/."""

from pathlib import Path

import matplotlib.style

from lsc_rllib.report import plots, style
from lsc_rllib.report.ranking import Study
from lsc_rllib.report.results import read_results
from lsc_rllib.report.sweeps import sweeps

ROOT = Path(__file__).parent.parent


def tasks(study):
    return Study(read_results(ROOT / "studies" / study).values()).tasks


with matplotlib.style.context(["default", style.SETTINGS]):
    (large, small), (paper,), (_, beacon) = map(tasks, ("battles", "paper-preset", "channel"))
    loss = next(sweep for sweep in sweeps(beacon) if sweep.key == "test_channel.loss")
    figures = {
        "large": plots.ranking(large, ["deaths", "steps", "messages"]),
        "small": plots.ranking(small, ["kills", "messages"]),
        "paper-preset": plots.curves(paper, "kills"),
        "loss": plots.along(loss, "return"),
    }
    for name, figure in figures.items():
        figure.savefig(ROOT / "docs" / f"{name}.png", dpi=90)

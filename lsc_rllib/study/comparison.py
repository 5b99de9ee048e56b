"""A whole study: environments × methods × settings × seeds, and its report."""

import json
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lsc_rllib.files import write_together
from lsc_rllib.plugin.local_ray import ensure_ray
from lsc_rllib.plugin.trials import Trial, run_trials
from lsc_rllib.report.ranking import Study, check_measure
from lsc_rllib.report.results import FOLDER, GAME_KEYS, Result, read_results
from lsc_rllib.report.tables import csv_files
from lsc_rllib.study.grid import Job, jobs_of
from lsc_rllib.study.runs import run
from lsc_rllib.study.signals import interruption
from lsc_rllib.study.training import BAR, alone_in

REPORT_FILE = "report.html"
_DIED = "Its process died, perhaps out of memory, or on a node that cannot see the study's folder."


def compare(
    out: str | Path,
    *,
    merge: Iterable[str | Path] = (),
    measure: str | None = None,
    address: str | None = None,
    **settings: Any,
) -> Study:
    """Make the runs that `out` lacks, then write CSV files and a report of all that it holds.

    Args:
        merge: Other studies' folders, whose results are taken in first.
        measure: What to rank by. By default `return`, or in a battle kills less deaths.
        address: Of a Ray cluster, "auto" or "local". By default the Ray there is, or a local one.
        settings: Config keys, `steps`, and the test's `episodes`, `test_channel` and `knock_out`.
            `env`, `method` and `seed` may be lists, and `grid` gives a list for any other key.
            With none, nothing is trained.
    """
    out = Path(out).expanduser().resolve()
    check_measure(measure)
    jobs = jobs_of(settings) if settings else []
    sources = [merge] if isinstance(merge, str | Path) else merge
    taken = [result for source in sources for result in _results_in(Path(source).expanduser())]
    if not (jobs or taken):
        _results_in(out)
    if not (out / FOLDER).is_dir() and any(out.glob("[!.]*")):
        raise ValueError(f"{out} is neither empty nor a study. Choose another folder.")

    with alone_in(out):
        (out / FOLDER).mkdir(exist_ok=True)
        done = {name for name, result in read_results(out).items() if result.measures}
        for result in taken:
            if result.name not in done:
                result.save(out)
                done |= {result.name} if result.measures else set()
        left = [
            job._replace(results=[r for r in job.results if r.name not in done]) for job in jobs
        ]
        if lacking := [job for job in left if job.results]:
            print(f"{len(lacking)} of {len(jobs)} runs to make.", file=sys.stderr)
            ensure_ray(address)
        wanted = [result for job in jobs for result in job.results]
        _retire_failures(wanted, out)
        with interruption() as stop:  # After Ray has started, since it takes over SIGTERM.
            try:
                _make(lacking, out, stop)
            finally:
                results = {result.name: result for result in wanted} | read_results(out)
                current = {digest for result in wanted for digest in result.code.values()}
                study = Study(results.values(), measure, current)
                _write_report(study, out)
    return study


def _results_in(study: Path) -> list[Result]:
    if not (results := read_results(study)):
        raise ValueError(f"{study} holds no results. A new study needs an env.")
    return [*results.values()]


def _retire_failures(wanted: Sequence[Result], out: Path) -> None:
    """A run that failed is being tried again, perhaps with mended code.

    If it leaves others that finished, it stays as unfinished, so that no verdict rests on those.
    """

    def kind(result: Result) -> str:
        return json.dumps(result.settings, sort_keys=True)

    def roughly(result: Result) -> str:
        """Code that broke at once could not be surveyed, and so had other defaults."""
        return str([result.seed, *(result.settings.get(key) for key in ("method", *GAME_KEYS))])

    stored, again = read_results(out).values(), {(kind(each), each.seed) for each in wanted}
    survivors = {(kind(each), *each.code.items()) for each in stored if each.measures}
    codes = {roughly(each): each.code for each in wanted}
    for result in (each for each in stored if not each.measures):
        repeated = (kind(result), result.seed) in again
        if (kind(result), *result.code.items()) in survivors:
            if repeated:
                result.model_copy(update={"error": None}).save(out)
        elif repeated or codes.get(roughly(result), result.code) != result.code:
            result.file(out).unlink(missing_ok=True)


def _write_report(study: Study, out: Path) -> None:
    from lsc_rllib.report.page import html  # Matplotlib would slow every worker's start.

    write_together(out, csv_files(study) | {REPORT_FILE: html(study)})


def _make(jobs: Sequence[Job], out: Path, stop: Sequence[int]) -> None:
    if not jobs:
        return
    reached, ended = [0] * len(jobs), {"done": 0, "failed": 0}
    bar = tqdm(total=sum(job.training.settings["steps"] for job in jobs), **BAR)

    def on_steps(index: int, steps: int) -> None:
        bar.update(max(steps - reached[index], 0))
        reached[index] = max(steps, reached[index])

    def on_end(index: int) -> None:
        for result in jobs[index].results:
            saved = read_results(out, result.name).get(result.name, result)
            if saved.status == "unfinished":
                saved = result.model_copy(update={"error": _DIED})
                saved.save(out)
            ended[saved.status] += 1
        bar.set_postfix(ended, refresh=False)
        on_steps(index, jobs[index].training.settings["steps"])

    trials = [
        Trial(
            partial(run, job, out),
            {key: value for key, value in job.asked.items() if key != "steps"},
            partial(on_steps, index),
            partial(on_end, index),
        )
        for index, job in enumerate(jobs)
    ]
    with bar:
        run_trials(trials, out / ".tune", stop)

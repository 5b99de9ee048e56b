import csv
import json
import re
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from lsc_rllib import compare
from lsc_rllib.learning.measures import summarise
from lsc_rllib.report.ranking import Study
from lsc_rllib.report.results import GAME, Result, read_results
from lsc_rllib.report.sweeps import sweeps
from lsc_rllib.report.tables import csv_files

FIXTURES = Path(__file__).parent.parent / "fixtures"


def runs(method, returns, code=None, **settings):
    settings = {"env": "beacon", "method": method, "steps": 100, "episodes": 50} | settings
    return [
        Result(
            settings=settings,
            code=code or {},
            seed=seed,
            measures={"return": value, "messages": 0, "max_load": 0, "steps": value},
            curves={"return": [None, value]},
            curve_steps=[50, 100],
        )
        for seed, value in enumerate(returns)
    ]


def save(results, folder):
    (folder / "results").mkdir(parents=True)
    for result in results:
        result.save(folder)
    return folder


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def verdicts(results, measure=None):
    (task,) = Study(results, measure).tasks
    return [(variant.label, task.verdict(variant)) for variant in task.variants]


def test_only_clear_gaps_between_enough_seeds_are_verdicts():
    results = runs("idqn", range(5)) + runs("lsc", range(10, 15)) + runs("star", range(9, 14))
    results += runs("fc", [99, 98])
    assert verdicts(results) == [
        ("fc", "too few seeds"),
        ("lsc", "beats idqn"),
        ("star", "beats idqn"),
        ("idqn", ""),
    ]
    assert verdicts(results, "steps")[0] == ("idqn", "beats star; lsc")


def test_a_failed_seed_is_not_dropped():
    good = runs("lsc", range(10, 16))
    failed = Result(settings=good[0].settings, seed=6, error="Diverged")
    results = [*good, failed, *runs("idqn", range(5))]
    assert verdicts(results)[0] == ("lsc", "1 failed")
    assert "Diverged" in str(Study(results))


def test_different_settings_are_never_pooled_and_different_games_never_ranked_together():
    results = runs("lsc", [1], lr=0.1) + runs("lsc", [2], lr=0.2) + runs("lsc", [3])
    assert [label for label, _ in verdicts(results)] == ["lsc", "lsc lr=0.2", "lsc lr=0.1"]
    games = {"steps": 200, "episodes": 9, "env_config.map_size": 9, "env": "toy", "teams": "one"}
    games |= {"teams.a": ["x"], "max_episode_steps": 9, "position_fn": "mine:where"}
    for other in ({key: value} for key, value in games.items()):
        tasks = Study(runs("lsc", [1]) + runs("idqn", [1], **other)).tasks
        assert len({task.title for task in tasks}) == 2


def test_merging_counts_a_run_once_and_a_finished_one_replaces_a_failed_one(tmp_path):
    first, second, third = runs("lsc", [1, 2, 3])
    failed = [Result(settings=first.settings, seed=seed, error="Died") for seed in (0, 1)]
    ours = save([first, failed[1]], tmp_path / "ours")
    theirs = save([failed[0], second, third], tmp_path / "theirs")
    (theirs / "results" / "copy.json").write_bytes(
        b"\xef\xbb\xbf" + third.file(theirs).read_bytes()
    )
    compare(ours, merge=[theirs, theirs])
    found = [(r["seed"], r["value"]) for r in rows(ours / "runs.csv") if r["measure"] == "return"]
    assert found == [("0", "1.0"), ("1", "2.0"), ("2", "3.0")]
    summary = rows(ours / "summary.csv")[0]
    assert [summary[key] for key in ("iqm", "low", "sd")] == ["2.0", "", "1.0"]
    assert "too few seeds" in (ours / "report.html").read_text("utf-8")


def test_names_stay_text_and_the_page_needs_no_other_file(tmp_path):
    name = '=1+1,"é"<script>$\\x$</script>{{ 7*7 }}'
    results = [run for note in (name, "b") for run in runs("lsc", [-1], env=name, encoder=note)]
    results.append(Result(settings=results[0].settings, seed=1, error=f"@{name}"))
    compare(save(results, tmp_path))

    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "é&#34;&lt;script&gt;$\\x$&lt;/script&gt;{{ 7*7 }}" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 4
    for source in sources:
        picture = ElementTree.fromstring(
            b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        )
        assert not [node for node in picture.iter() if node.tag.endswith("script")]
    for file in ("runs", "curves", "summary", "pairs"):
        assert {row["task"] for row in rows(tmp_path / f"{file}.csv")} == {f"'{name}, 100 steps"}
    cells = {cell for row in rows(tmp_path / "runs.csv") for cell in row.values()}
    assert {"-1.0", f"'@{name}"} <= cells


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "Expecting"), ("[]", "list"), (json.dumps({"format": 99}), "format 99; upgrade")],
)
def test_a_damaged_result_is_named(tmp_path, text, cause):
    (save([], tmp_path) / "results" / "odd.json").write_text(text)
    with pytest.raises(ValueError, match=rf"odd\.json.*{cause}"):
        compare(tmp_path)


@pytest.mark.parametrize("format", [1, 2])
def test_stored_results_open_whole_under_their_own_names(tmp_path, format):
    fixture = FIXTURES / f"study{format}"
    results = read_results(fixture)
    for name, result in results.items():
        stored = json.loads((fixture / "results" / f"{name}.json").read_bytes())
        assert json.loads(result.model_dump_json()).items() >= (stored | {"format": 2}).items()
        assert bool(result.code) == (format > 1)
    assert len(compare(tmp_path, merge=fixture).results) == len(results) > 0
    assert read_results(tmp_path) == results
    assert "heads_merged" in (tmp_path / "report.html").read_text("utf-8")


def test_runs_of_other_or_unknown_code_are_ranked_apart():
    old, new = runs("lsc", range(5), {GAME: "a"}), runs("lsc", range(20, 25), {GAME: "b"})
    study = Study(old + new + runs("idqn", range(40, 45)), current={"b"})
    assert [task.title.partition(", code ")[2] for task in study.tasks] == [
        *("b (current)", "a", "unknown")
    ]
    assert "beats" not in str(study)
    assert "other code" in str(study)


def test_two_versions_of_a_part_get_no_verdict_between_them():
    results = runs("idqn", range(5), {GAME: "g"})
    for version, least in ("a", 20), ("b", 40):
        results += runs("lsc", range(least, least + 5), {GAME: "g", "my": version}, encoder="my:E")
    assert verdicts(results) == [
        ("lsc encoder=my:E my@b", "beats idqn"),
        ("lsc encoder=my:E my@a", "beats idqn"),
        ("idqn", ""),
    ]


def test_a_frozen_opponent_is_part_of_the_game():
    def tasks(key):
        given = [{"policies_to_train": ["red"], key: team} for team in ("strong", "standard")]
        return Study([run for each in given for run in runs("lsc", [1], **each)]).tasks

    assert len({task.title for task in tasks("policies.blue.initial_team")}) == 2
    assert len(tasks("policies.red.initial_team")) == 1


def test_self_play_and_undefined_figures_get_no_verdict():
    duels = [run.model_copy(update={"rivals": True}) for run in runs("lsc", range(20, 25))]
    results = duels + runs("fc", [40, 41, 42, 43, None]) + runs("idqn", range(5))
    assert verdicts(results) == [
        *(("lsc", "self-play"), ("idqn", ""), ("fc", "undefined for 1 of its seeds"))
    ]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("format", [1, 2])
def test_a_team_that_kills_and_never_dies_has_the_best_ratio(tmp_path, format):
    save([], tmp_path)
    for method, kills, deaths in ("idqn", 60, 1), ("fc", 5, 0), ("lsc", 50, 0):
        for run in runs(method, range(9, 14)):
            episode = run.measures | {"kills": kills, "deaths": deaths}
            run = run.model_copy(update={"measures": summarise([episode], [*episode])})
            entries = json.loads(run.model_dump_json(), parse_constant=pytest.fail)
            if format == 1 and not deaths:
                entries["measures"]["kill_death_ratio"] = None
            run.file(tmp_path).write_text(json.dumps(entries | {"format": format}))
    results = compare(tmp_path, measure="kill_death_ratio").results
    assert verdicts(results, "kill_death_ratio") == [
        *(("lsc", "beats idqn"), ("fc", "beats idqn"), ("idqn", ""))
    ]
    best = next(r for r in rows(tmp_path / "summary.csv") if r["measure"] == "kill_death_ratio")
    assert [best[key] for key in ("variant", "iqm", "low", "sd")] == ["lsc", "inf", "inf", ""]


def test_the_report_grows_no_faster_than_the_study():
    def size(count):
        noise = np.random.default_rng(0).random(5)
        study = Study(r for n in range(count) for r in runs("lsc", 9 * n + noise, lr=n))
        assert study.tasks[0].beats(*study.tasks[0].variants[-2:])
        return np.array([len(str(study)), csv_files(study)["pairs.csv"].count(b"\n")])

    assert (size(100) < 2.2 * size(50)).all()


def test_a_sweeps_floor_played_under_the_same_knock_out():
    results = runs("idqn", [1]) + runs("idqn", [0], **{"knock_out.agents": 0.5})
    results += runs("lsc", [9]) + runs("lsc", [8], **{"channel.max_links": 4})
    limit, knock_out = sweeps(*Study(results).tasks)
    assert sorted(limit.lines["lsc"]) == [4, float("inf")]
    assert [floor.label for floor in limit.floors] == ["idqn"]
    assert sorted(knock_out.lines["idqn"]) == [0, 0.5]

"""What tells one run of a study from another."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import toy
from ray import tune

from lsc_rllib.report.results import GAME, Result
from lsc_rllib.study import fingerprint
from lsc_rllib.study.grid import jobs_of
from lsc_rllib.study.own_code import Fingerprinter

FILES = {
    "my_game/__init__.py": "from .rules import make\n",
    "my_game/rules.py": "import numpy\ndef make():\n    from my_pay import table\n",
    "my_pay/table.py": "PAY = 1\n",
    "my_part.py": "import json\n",
    "my_notes.py": "",
}


def code(**settings):
    return Fingerprinter()({"env": "beacon"} | settings).digests


@pytest.fixture
def project(tmp_path_factory, monkeypatch):
    """The code of a game and a part, from a new folder with these files changed."""

    def project(changes=None, newline="\n"):
        folder = tmp_path_factory.mktemp("project")
        for name, text in (FILES | (changes or {})).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, newline=newline)
        with monkeypatch.context() as patch:
            patch.syspath_prepend(folder)
            return code(position_fn="my_game:make", encoder="my_part:Encoder")

    return project


def test_own_code_counts_by_its_text_and_that_of_all_that_it_imports(project):
    first = project()
    assert first == project(newline="\r\n") == project({"my_notes.py": "x = 1"})
    for file, key in (
        ("my_game/rules.py", GAME),
        ("my_pay/table.py", GAME),
        ("my_part.py", "my_part"),
    ):
        changed = project({file: FILES[file] + "x = 1\n"})
        assert [name for name in first if changed[name] != first[name]] == [key]


def test_this_package_counts_but_for_what_only_shows_results(tmp_path, monkeypatch):
    first, root = code(), tmp_path / "elsewhere"
    shutil.copytree(fingerprint._ROOT, root, ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(fingerprint, "_ROOT", root)
    seen = []
    for name in "report/plots.py", "envs/beacon.py", "teams/strong.safetensors":
        with (root / name).open("ab") as file:
            file.write(b"#")
        seen.append(code()[GAME])
    assert seen[0] == first[GAME]
    assert len({*seen}) == 3


def test_an_installed_library_counts_by_its_version():
    assert fingerprint.sources(["numpy.linalg", "json"]) == {"numpy": f"numpy {np.__version__}"}


@pytest.mark.usefixtures("build")
def test_a_registered_creator_counts_with_what_it_has_captured():
    def registered(dimensions):
        tune.register_env("fingerprinted", lambda _: toy.Toy(dimensions=dimensions))
        return Fingerprinter()({"env": "fingerprinted"})

    assert registered(2) == registered(2) != registered(3)
    assert "toy" in registered(2).modules


def test_a_notebooks_code_counts_though_it_has_no_file(monkeypatch):
    monkeypatch.delattr(sys.modules["__main__"], "__file__", raising=False)

    def cell(size, step):
        names = {"__name__": "__main__"}
        exec(f"N = {size}\nclass E:\n    def f(self): return N + {step}", names)
        return code(encoder=names["E"])

    assert cell(1, 1) == cell(1, 1)
    assert cell(2, 1) != cell(1, 1) != cell(1, 2)


def test_a_worker_refuses_code_that_has_changed_since_the_study_began():
    fingerprint.check_unchanged(fingerprint.sources(["toy"]))
    with pytest.raises(ValueError, match="toy has changed"):
        fingerprint.check_unchanged({"toy": "as it was"})


def test_options_that_json_would_merge_are_different_runs():
    values = [{1: 5}, {"1": 5}, {}, {"a.b": 1}, {"a": {"b": 1}}, [{1: 5}], [{"1": 5}], None]
    values += [[1], (1,), {1}, np.array([1]), 1, 1.0, True, "a", b"a", Path("a"), np.inf, np.nan]
    jobs = jobs_of({"env": "toy:Toy", "seed": 0, "grid": {"env_config.spoil": values}})
    results = [job.training for job in jobs + jobs_of({"env": "toy:Toy", "seed": 0})]
    assert len({result.name for result in results}) == len(values) + 1
    for result in results:
        assert Result.model_validate_json(result.model_dump_json()).name == result.name

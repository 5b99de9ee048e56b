import shutil
import subprocess

import numpy as np
import pytest
from helpers import untrained_team
from PIL import Image

from lsc_rllib import watch
from lsc_rllib.catalog.methods import METHODS
from lsc_rllib.cli import main
from lsc_rllib.envs.beacon import SPACES
from lsc_rllib.study.match import Match
from lsc_rllib.study.watching import record


def beacon_team(method="lsc", team_size=20):
    return untrained_team("beacon", SPACES, method, team_size=team_size, map_size=20, max_steps=3)


@pytest.mark.parametrize("method", METHODS)
def test_the_links_that_are_drawn_are_those_that_are_counted(method, tmp_path):
    scenes = record(Match(beacon_team(method), 1, 0), 99)
    assert len(scenes) == 3
    for scene in scenes:
        drawn = 2 * (len(scene.links) + len(scene.head_links)) * METHODS[method].method.hops
        assert drawn == scene.messages or (method == "tree" and 0 < drawn < scene.messages)
        assert np.isin(scene.head_links, scene.heads).all()
        if method.startswith("lsc"):
            assert np.linalg.norm(np.diff(scene.positions[scene.links], axis=1), axis=2).max() < 6
    assert watch(beacon_team(method), tmp_path / "a.gif", steps=2) == 2
    with Image.open(tmp_path / "a.gif") as film:
        assert film.n_frames == 2


def test_all_pairs_of_a_crowd_are_sampled():
    (scene,) = record(Match(beacon_team("fc", 20_000), 1, 0), 1)
    assert (scene.messages, 1000 < len(scene.links) <= 3000) == (20_000 * 19_999, True)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_an_mp4_has_a_frame_for_each_step(tmp_path):
    watch(beacon_team(), file := tmp_path / "-a b.mp4")
    probe = ["ffprobe", "-v", "0", "-show_entries", "stream=nb_frames", "-of", "csv", file]
    assert subprocess.check_output(probe, text=True).strip() == "stream,3"


def test_the_command_films_a_shipped_team_and_names_what_is_wrong(tmp_path, capsys, monkeypatch):
    def run(name, *more):
        return main(["watch", "strong", "--out", str(tmp_path / name), "--steps", "2", *more])

    monkeypatch.setenv("PATH", "")
    assert (run("a.png"), run("a.mp4"), run("a.gif", "--fps", "0")) == (2, 2, 2)
    errors = capsys.readouterr().err
    assert all(cause in errors for cause in (".gif or an .mp4", "needs ffmpeg", "fps 0.1 to 50"))
    assert run("new/a.gif") == 0
    assert [path.name for path in tmp_path.rglob("*")] == ["new", "a.gif"]


def test_a_shipped_team_is_filmed_with_no_other_argument(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["watch", "lsc-large", "--steps", "2", "--set", "channel.max_links=4"]) == 0
    (film,) = tmp_path.iterdir()
    assert Image.open(film).n_frames == 2

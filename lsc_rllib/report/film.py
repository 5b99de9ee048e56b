"""Scenes drawn as frames, and frames written as a film."""

import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from PIL import Image

from lsc_rllib.networks.architecture import Architecture
from lsc_rllib.report.scenes import Scene
from lsc_rllib.report.style import BLUE, GREEN, ORANGE, PURPLE, SETTINGS, SKY, VERMILION

Frames = Iterator[Image.Image]
_PIXELS, _MAP = (800, 560), (0.01, 0.015, 0.63, 0.9)  # The map is square.
_WEIGHTS = ("white", SKY, "#003a63")  # In order of darkness.
_RIVALS = [("X", VERMILION), ("^", PURPLE), ("P", GREEN), ("v", "black")]
_LANDMARKS = {
    "wall": ("s", "#c8c8c8", 1.15),
    "food": ("D", GREEN, 0.7),
    "road": ("s", "#e4e4e4", 2.2),
    **dict.fromkeys(("target", "prey", "landmark"), ("*", VERMILION, 3)),
}


def fitted(pictures: Iterable[np.ndarray]) -> Frames:
    """An environment's own, all of one size that is even, as an .mp4 needs, and not too large."""
    size = None
    for picture in pictures:
        scaled = 255 * picture if picture.dtype.kind == "f" and picture.max() <= 1 else picture
        image = Image.fromarray(scaled.astype(np.uint8)).convert("RGB")
        factor = np.clip(max(image.size), 200, _PIXELS[0]) / max(image.size)
        size = size or tuple(2 * round(factor * side / 2) or 2 for side in image.size)
        yield image.resize(size, Image.Resampling.BOX)  # type: ignore[arg-type]


def frames(
    scenes: Sequence[Scene], title: str, architecture: Architecture, to_scale: bool = True
) -> Frames:
    ranges = to_scale and architecture.elects
    with matplotlib.style.context(["default", SETTINGS]):
        figure = Figure((_PIXELS[0] / 100, _PIXELS[1] / 100), dpi=100)
        canvas, axes = FigureCanvasAgg(figure), figure.add_axes(_MAP, xticks=[], yticks=[])
        things = [[s.positions, *s.others.values(), *s.landmarks.values()] for s in scenes]
        points = np.concatenate([each for scene in things for each in scene])
        low, high = points.min(axis=0), points.max(axis=0)
        (x, y), half = (low + high) / 2, 0.53 * (high - low).max() or 1
        axes.set(xlim=(x - half, x + half), ylim=(y - half, y + half), frame_on=False)
        # A grid's cell, or less in a crowd.
        size = np.clip(165 / half if half > 5 else 8, 1, 8)

        figure.text(
            0.025, 0.95, title if len(title) < 72 else f"{title[:70]}…", size=12, weight="bold"
        )
        key = _legend(scenes, architecture, ranges)
        figure.legend(handles=key, loc="upper left", bbox_to_anchor=(0.645, 0.68))
        canvas.draw()
        background = canvas.copy_from_bbox(figure.bbox)
        counts = figure.text(0.66, 0.89, "", va="top", linespacing=1.5)
        for step, scene in enumerate(scenes, 1):
            canvas.restore_region(background)
            _draw(axes, scene, architecture, size, ranges)
            counts.set_text(_counts(scene, step, architecture))
            for artist in [*axes.collections]:
                axes.draw_artist(artist)
                artist.remove()
            figure.draw_artist(counts)
            yield Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def _draw(axes: Axes, scene: Scene, architecture: Architecture, size: float, ranges: bool) -> None:
    own, heads = scene.positions, scene.positions[scene.heads]
    if ranges:
        across = 2 * architecture.radius
        look: Any = {"facecolors": (SKY, 0.12), "edgecolors": (SKY, 0.7), "linewidths": 0.7}
        where: Any = {"units": "xy", "offsets": heads, "offset_transform": axes.transData}
        axes.add_collection(EllipseCollection(across, across, 0, **where, **look), autolim=False)
    kinds = (scene.links, "#777", 0.7, 200), (scene.head_links, ORANGE, 1.6, 30)
    for links, colour, width, crowd in kinds:
        thin = min(1, max(0.02, crowd / max(len(links), 1)) ** 0.5)
        lines = LineCollection([*own[links]], colors=colour, linewidths=width * thin, alpha=thin)
        axes.add_collection(lines, autolim=False)
    dots: Any = axes.scatter
    for name, places in scene.landmarks.items():
        marker, colour, scale = _LANDMARKS[name]
        dots(*places.T, s=(scale * size) ** 2, c=colour, marker=marker, linewidths=0)
    for places, (marker, colour) in zip(scene.others.values(), cycle(_RIVALS)):
        dots(*places.T, s=(1.1 * size) ** 2, c=colour, marker=marker, linewidths=0)
    fills = np.take(_WEIGHTS, scene.weights) if _weighs(architecture) else BLUE
    dots(*own.T, s=size**2, c=fills, edgecolors=_WEIGHTS[-1], linewidths=size / 10)
    dots(*heads.T, s=(2 * size) ** 2, c="none", edgecolors="black", linewidths=size / 4)


def _weighs(architecture: Architecture) -> bool:
    return architecture.elects and architecture.weights != "equal"


def _legend(scenes: Sequence[Scene], architecture: Architecture, ranges: bool) -> list[Line2D]:
    def mark(label: str, marker: str, fill: Any, edge: Any = "none", size: float = 8) -> Line2D:
        return Line2D([], [], ls="", label=label, marker=marker, mfc=fill, mec=edge, ms=size)

    first, key = scenes[0], [mark("agent", "o", BLUE, _WEIGHTS[-1])]
    if _weighs(architecture):
        bids = ("agent, low bid to be head", "agent, middle bid", "agent, high bid")
        key = [mark(bid, "o", fill, _WEIGHTS[-1]) for bid, fill in zip(bids, _WEIGHTS, strict=True)]
    if any(len(scene.heads) for scene in scenes):
        key.append(
            mark("head of a cluster" if architecture.elects else "hub", "o", "none", "k", 13)
        )
    if ranges:
        key.append(mark("a head's range", "o", (SKY, 0.2), SKY, 15))
    if any(len(scene.links) for scene in scenes):
        key.append(Line2D([], [], color="#777", linewidth=1, label="messages between agents"))
    if any(len(scene.head_links) for scene in scenes):
        key.append(Line2D([], [], color=ORANGE, linewidth=2, label="messages between heads"))
    # A lone rival goes unnamed: "blue" beside a red cross would mislead.
    rivals = ["the other team"] if len(first.others) == 1 else [f"team {n}" for n in first.others]
    key += [mark(name[:26], *look) for name, look in zip(rivals, cycle(_RIVALS))]
    return key + [mark(name, *_LANDMARKS[name][:2], size=10) for name in first.landmarks]


def _counts(scene: Scene, step: int, architecture: Architecture) -> str:
    lines = [f"Step {step}", f"Agents: {len(scene.positions):,}"]
    if scene.others:
        lines.append(f"Others: {sum(map(len, scene.others.values())):,}")
    if architecture.elects:
        lines.append(f"Clusters: {len(scene.heads):,}")
    return "\n".join([*lines, f"Messages: {scene.messages:,}"])


def writer_for(path: Path) -> Callable[[Frames, Path, float], None]:
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise ValueError(f"The film must be a .gif or an .mp4, not {path.name!r}.")
    if path.suffix.lower() == ".mp4" and not shutil.which("ffmpeg"):
        raise FileNotFoundError("An .mp4 needs ffmpeg on the PATH. Install it, or write a .gif.")
    return _gif if path.suffix.lower() == ".gif" else _mp4


def _gif(frames: Frames, path: Path, fps: float) -> None:
    first, *rest = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in frames)
    first.save(path, save_all=True, append_images=rest, duration=1000 / fps, loop=0)


def _mp4(frames: Frames, path: Path, fps: float) -> None:
    command = ["ffmpeg", "-v", "error", "-f", "image2pipe", "-c:v", "ppm", "-r", str(fps)]
    command += ["-i", "-", "-pix_fmt", "yuv420p", f"file:{path}"]
    with suppress(BrokenPipeError), subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
        for frame in frames:
            frame.save(ffmpeg.stdin, "PPM")  # type: ignore[arg-type]
    if ffmpeg.wait():
        raise OSError(0, "ffmpeg failed; its message is above")

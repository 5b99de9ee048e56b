"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """Give a path to write in place of `target`, which is replaced only once that is on disk.

    Files written beside the draft land beside `target`, just before it.
    """
    folder = target.with_name(f".{target.name}.draft")
    shutil.rmtree(folder, ignore_errors=True)  # Left by a process that was killed.
    try:
        folder.mkdir()
        draft = folder / target.name
        yield draft
        files = [*(path for path in folder.rglob("*") if path.is_file() and path != draft), draft]
        places = [target.parent / file.relative_to(folder) for file in files]
        for file, place in zip(files, places, strict=True):
            place.parent.mkdir(parents=True, exist_ok=True)
            with file.open("r+b") as stream:
                os.fsync(stream)
        for file, place in zip(files, places, strict=True):
            file.replace(place)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {target}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_together(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace none of the files until all are on disk, and the last one last."""
    with drafting(folder / [*files][-1]) as draft:
        for name, data in files.items():
            draft.with_name(name).write_bytes(data)


def write_new(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """All of the files, or none if one is there already."""
    paths = [folder / name for name in files]
    for path in filter(Path.exists, paths):
        raise FileExistsError(f"{path} exists already. Choose another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    write_together(folder, files)
    return paths

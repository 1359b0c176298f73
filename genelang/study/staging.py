"""Replaces a folder whole or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staged(target: Path, replaceable: Collection[str]) -> Iterator[Path]:
    """An empty folder that takes the place of `target` if the block ends well, and else leaves no trace.

    Files in `target` other than the `replaceable` ones, named relative to it, are someone else's and stay.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    stem = f".{target.name[:100]}.{uuid.uuid4().hex[:8]}"
    draft, earlier = target.with_name(f"{stem}.draft"), target.with_name(f"{stem}.earlier")
    try:
        draft.mkdir()
        yield draft
        if target.exists():
            _carry_over(target, draft, replaceable)
            shutil.copymode(target, draft)
            target.rename(earlier)
        draft.rename(target)
    finally:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        shutil.rmtree(draft, ignore_errors=True)
        if target.exists():
            shutil.rmtree(earlier, ignore_errors=True)


def files_in(folder: Path) -> list[str]:
    """All files and links below it, by their relative names."""
    found = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in found)


def _carry_over(source: Path, draft: Path, replaceable: Collection[str]) -> None:
    for name in files_in(source):
        if name not in replaceable:
            destination = draft / name
            while os.path.lexists(destination):
                destination = destination.with_stem(f"{destination.stem}.kept")
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / name, destination, follow_symlinks=False)

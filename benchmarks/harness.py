"""Times genelang and a peer in turn, in one process."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    """Seconds for one piece of work. `target` is the least ratio of the peer's time to ours that we aim for."""

    work: str
    peer: str
    ours: float
    theirs: float
    target: float | None = None
    accuracy: str = ""  # each side's error against a tight reference


def alternate(*jobs: Callable[[], object], rounds: int = 5, slice_seconds: float = 0.1) -> list[float]:
    """The median seconds per call of each job. Each round gives each job a turn of at least `slice_seconds`."""
    turns: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, seconds in zip(jobs, turns, strict=True):
            calls, began = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - began) < slice_seconds or not calls:
                job()
                calls += 1
            seconds.append(elapsed / calls)
    return [median(seconds) for seconds in turns]

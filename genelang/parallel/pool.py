"""The map on local cores, whose workers are kept from one map to the next.

A *shared* object is a large or costly one that never changes, such as a likelihood, and that the tasks of many maps
refer to. It is not pickled with each of them: a forked worker has it already, and any other unpickles it only once.
"""

from __future__ import annotations

import io
import multiprocessing
import os
import pickle
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import closing, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import lru_cache
from itertools import islice
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

import cloudpickle

from genelang.diagnostics import AccuracyError, Diagnostic
from genelang.parallel import processes
from genelang.parallel.cores import cores, single_threaded_libraries
from genelang.parallel.processes import Workers

Item = TypeVar("Item")
Result = TypeVar("Result")

# The seconds of work on one core from which two workers gain more than it costs to start them.
_WORTH_FORKING, _WORTH_SPAWNING = 0.5, 4.0
# While results come at shorter intervals than this, each worker has a further task queued, so that it never waits for
# this process. Longer tasks would gain nothing, and would hold up the map that follows one that is closed early.
_SHORT_SECONDS = 0.1
_INTERLEAVED = 4  # calls of `interleaved` that run at a time; the tasks of one fill the pauses of the others
_KEPT = 2 * _INTERLEAVED  # functions, and shared objects, that a worker keeps unpickled

_current: ContextVar[_Pool | None] = ContextVar("pool", default=None)
_shared: ContextVar[tuple[object, ...]] = ContextVar("shared", default=())
# Spawned workers that no pool is using, so that the fits of a notebook pay for their start only once.
_spare: SimpleQueue[Workers] = SimpleQueue()


def _forget_spare_workers() -> None:
    """They belong to the parent of a process that has just been forked."""
    global _spare
    _spare = SimpleQueue()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_spare_workers)


@contextmanager
def worker_pool(*shared: object) -> Iterator[None]:
    """All maps within the block use the same workers, which start with the first map that needs them.

    A block inside another only adds its shared objects. Load compiled code before the first map, so that forked
    workers inherit it.
    """
    outer = _current.get()
    with nullcontext(outer) if outer else closing(_Pool()) as pool, single_threaded_libraries:
        pool_token, shared_token = _current.set(pool), _shared.set((*_shared.get(), *shared))
        try:
            yield
        finally:
            _shared.reset(shared_token)
            _current.reset(pool_token)


def cores_for(seconds: float) -> int:
    """How many cores to use for work that would take about this long on one: one, if workers would not pay."""
    pool = _current.get()
    is_cheap = processes.can_fork() or not _spare.empty() or (pool is not None and pool.workers is not None)
    return cores() if seconds >= (_WORTH_FORKING if is_cheap else _WORTH_SPAWNING) else 1


def on_local_cores(
    function: Callable[[Item], Result], items: Sequence[Item]
) -> Generator[tuple[int, Result], None, None]:
    """Each item's index and result, as they finish. With one core or one item, this process does the work itself."""
    count, outer = min(cores(), len(items)), _current.get()
    with single_threaded_libraries:
        if not _is_parallel(count):
            yield from enumerate(map(function, items))
            return
        with nullcontext(outer) if outer else closing(_Pool()) as pool:
            yield from pool.map(function, items, count)


def interleaved(function: Callable[[Item], Result], items: Sequence[Item]) -> Generator[Result, None, None]:
    """`map(function, items)`, for a function whose work lies in maps of its own.

    The calls run in threads of this process, and their maps share the workers. So no worker is idle while one call
    waits for the last task of a map, or works between two maps.
    """
    if not _is_parallel(min(cores(), len(items))):
        yield from map(function, items)
        return
    with closing(_Pool()) as pool:
        pool.at_least(cores())  # before the threads start, which would rule out a fork
        context = copy_context()
        context.run(_current.set, pool)
        # Nothing waits for these threads after an error or Ctrl-C. A call that is still running ends at its next map.
        with ThreadPool(_INTERLEAVED) as threads:
            yield from threads.imap(lambda item: context.copy().run(function, item), items)
            threads.close()
            threads.join()


def _is_parallel(count: int) -> bool:
    """Whether workers can share so many tasks. A daemon may have no children."""
    return count > 1 and not multiprocessing.current_process().daemon


class _Pool:
    """Workers that start when they are first needed. Several threads may each run a map on them."""

    def __init__(self) -> None:
        self.workers: Workers | None = None
        self._unclaimed: set[Future[Any]] = set()  # tasks whose results no map has taken, as when it was closed early
        self._lock, self._is_closed = threading.Lock(), False

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], count: int) -> Iterator[tuple[int, Any]]:
        """As `on_local_cores`, on at least `count` workers."""
        workers = self.at_least(count)
        # A shared object is referred to by its `id` if the workers have inherited it, and else by its own pickle.
        references = {
            id(each): id(each) if id(each) in workers.inherited else cloudpickle.dumps(each) for each in _shared.get()
        }
        pickled_function, waiting = _pickled(function, references), iter(range(len(items)))
        running: dict[Future[Any], int] = {}  # the index of each task that is out

        def top_up(most: int) -> None:
            for index in islice(waiting, max(0, most - len(running))):
                pickled_item = _pickled(items[index], references)
                with self._lock:
                    if self.workers is not workers:
                        raise CancelledError if self._is_closed else BrokenExecutor
                    future = workers.submit(_call, pickled_function, pickled_item)
                    self._unclaimed.add(future)
                running[future] = index

        try:
            top_up(count)
            while running:
                began = time.perf_counter()
                done = {future: running.pop(future) for future in wait(running, return_when=FIRST_COMPLETED).done}
                top_up(2 * count if time.perf_counter() - began < _SHORT_SECONDS else count)
                with self._lock:
                    self._unclaimed -= done.keys()
                for future, index in done.items():
                    yield index, future.result()
        except BrokenExecutor:
            with self._lock:
                self._stop()
            help = "if memory ran out, set GENELANG_CORES to fewer cores"
            raise AccuracyError(Diagnostic("a worker process was killed", help=help)) from None

    def at_least(self, count: int) -> Workers:
        """The workers, started anew if too few or too many. Spawning is slow, so it is done for all cores at once."""
        with self._lock:
            if self._is_closed:
                raise CancelledError
            if self.workers is None:
                with suppress(Empty):
                    self.workers = _spare.get_nowait()
            if self.workers is None or not count <= self.workers.count <= cores():
                self._stop()
                forked = processes.can_fork()
                self.workers = Workers(count if forked else cores(), forked, {id(one): one for one in _shared.get()})
            return self.workers

    def close(self) -> None:
        """Stops the workers, unless they are spawned and idle: those are kept for the next pool."""
        with self._lock:
            self._is_closed = True
            if self.workers and not self.workers.forked and all(future.done() for future in self._unclaimed):
                _spare.put(self.workers)
                self.workers = None
            self._stop()

    def _stop(self) -> None:
        workers, self.workers, self._unclaimed = self.workers, None, set()
        if workers:
            workers.stop()


def _pickled(value: object, references: Mapping[int, int | bytes]) -> bytes:
    """The value's pickle, in which each object whose `id` is among the `references` stands as its reference."""
    file = io.BytesIO()
    _Pickler(file, references).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Writes a reference in place of each shared object."""

    def __init__(self, file: io.BytesIO, references: Mapping[int, int | bytes]) -> None:
        super().__init__(file)
        self._references = references

    def persistent_id(self, part: object) -> int | bytes | None:
        return self._references.get(id(part))


class _Unpickler(pickle.Unpickler):
    """The inverse of `_pickled`, in a worker."""

    def persistent_load(self, reference: int | bytes) -> object:
        return processes.inherited[reference] if isinstance(reference, int) else _shared_object(reference)


_shared_object = lru_cache(_KEPT)(pickle.loads)


@lru_cache(_KEPT)
def _function_of(pickled: bytes) -> Any:
    return _Unpickler(io.BytesIO(pickled)).load()


def _call(pickled_function: bytes, pickled_item: bytes) -> Any:
    """One task, in a worker. The function of a map is unpickled for its first task only."""
    return _function_of(pickled_function)(_Unpickler(io.BytesIO(pickled_item)).load())

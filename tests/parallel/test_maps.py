"""The map on local cores, with forked and with spawned workers.

Whether workers are forked depends on the threads of the process, so what needs a fork runs in a script of its own.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import closing

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from genelang.diagnostics import Diagnostic, InputError
from genelang.parallel import as_finished, cores, parallel_map, processes, use_cores, worker_pool

# What a script runs first, for each way of starting workers. A notebook, too, has further threads.
STARTS = {
    "forked": "",
    "spawned": "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()",
}
each_start = pytest.mark.parametrize("start", STARTS if sys.platform == "linux" else ["spawned"])


@pytest.fixture
def spawned(monkeypatch):
    monkeypatch.setattr(processes, "can_fork", lambda: False)
    with use_cores(2):
        yield


@pytest.fixture
def script(tmp_path):
    """Starts a script that has no `__main__` guard, on two cores and with all warnings as errors."""

    def start(start, text):
        path = tmp_path / "script.py"
        path.write_text(f"{STARTS[start]}\nimport os, time\nfrom genelang.parallel import *\n{textwrap.dedent(text)}")
        command = [sys.executable, "-u", "-W", "error:This process", str(path)]
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, env=os.environ | {"GENELANG_CORES": "2"}, start_new_session=True, **streams)

    return start


def output(process):
    printed, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (0, "")
    return printed.split("\n")[:-1]


@pytest.mark.parametrize("count", [1, 2])
def test_results_come_in_order(count):
    told = []
    with use_cores(count):
        squares = parallel_map(lambda n: time.sleep(0.02 * (n == 0)) or n * n, range(7), lambda *at: told.append(at))
        assert parallel_map(abs, []) == []
    assert squares == [n * n for n in range(7)]
    assert told == [(n, 7) for n in range(1, 8)]


@pytest.mark.libraries
@each_start
def test_a_script_runs_once_and_its_workers_serve_all_maps(script, start):
    text = """
        import numpy, sys
        print("begun")
        sys.modules["only_in_the_parent"] = sys
        big = numpy.arange(1000.0)

        def task(n):
            time.sleep(0.02)
            return os.getpid(), id(big), "only_in_the_parent" in sys.modules

        with worker_pool(big):
            found = {each for n in range(3) for each in parallel_map(lambda _: task(n), range(6))}
        workers = {pid for pid, _, _ in found}
        print(len(found) == len(workers) <= 2, os.getpid() in workers, {forked for _, _, forked in found})
    """
    assert output(script(start, text)) == ["begun", f"True False {{{start == 'forked'}}}"]


@pytest.mark.libraries
@each_start
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "killed"])
def test_no_process_outlives_its_parent(script, start, ending):
    process = script(start, "parallel_map(lambda n: [os.write(1, b'working\\n'), time.sleep(600)], range(4))")
    assert [process.stdout.readline() for _ in range(2)] == ["working\n"] * 2
    children = psutil.Process(process.pid).children(recursive=True)
    # A terminal sends Ctrl-C to the whole group.
    (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)
    errors = process.communicate(timeout=60)[1]  # it returns once all who hold the pipes have gone
    assert len(children) >= 2 and errors.count("KeyboardInterrupt") == (ending == signal.SIGINT)


@each_start
def test_a_killed_worker_is_reported_and_replaced(script, start):
    text = """
        from genelang import AccuracyError
        with worker_pool():
            try:
                parallel_map(lambda _: os.kill(os.getpid(), 9), range(2))
            except AccuracyError as error:
                print(error.diagnostics[0].cause)
            print(parallel_map(abs, [-1, -2]))
    """
    assert output(script(start, text)) == ["a worker process was killed", "[1, 2]"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forked_workers_grow_in_number_and_end_with_their_pool(script):
    text = """
        import multiprocessing, threading
        with use_cores(4), worker_pool():
            for items in (2, 3, 2):
                parallel_map(abs, range(items))
                print(len(multiprocessing.active_children()))
        print(len(multiprocessing.active_children()), threading.active_count(), cores_for(1.0), cores_for(0.01))
    """
    assert output(script("forked", text)) == ["2", "3", "3", "0 1 2 1"]


def test_spawned_workers_are_kept_for_the_next_run(spawned):
    def workers():
        return set(parallel_map(lambda _: time.sleep(0.05) or os.getpid(), range(4)))

    first, second = workers(), workers()
    assert first | second <= {child.pid for child in psutil.Process().children()} and first & second


def test_threads_may_each_run_a_map(spawned):
    found = {}

    def run(sign):
        with use_cores(2):
            found[sign] = parallel_map(lambda n: sign * n, range(20))

    threads = [threading.Thread(target=run, args=(sign,)) for sign in (-1, 1)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert found == {sign: [sign * n for n in range(20)] for sign in (-1, 1)}


def test_a_map_that_is_closed_early_leaves_the_next_its_own_results(spawned):
    with worker_pool():
        with closing(as_finished(lambda n: time.sleep(0.2 * n) or "early", range(50))) as finished:
            assert next(finished)[1] == "early"
        assert parallel_map(abs, range(-5, 0)) == [5, 4, 3, 2, 1]


@each_start
def test_interleaved_calls_share_the_workers_and_end_with_the_first_error(script, start):
    text = """
        def call(n):
            return [parallel_map(lambda k: (n * k, os.getpid()), range(3)) for _ in range(3)]

        from genelang.parallel import processes
        could_fork = processes.can_fork()
        found = list(interleaved(call, range(6)))
        print([[value for value, _ in rounds[-1]] for rounds in found] == [[0, n, 2 * n] for n in range(6)])
        print(processes.can_fork() == could_fork)
        print(len({pid for rounds in found for one in rounds for _, pid in one} | {os.getpid()}) in (2, 3))
        try:
            list(interleaved(lambda n: parallel_map(time.sleep, [600 / n] * n), range(6)))
        except ZeroDivisionError:
            print("ended")
    """
    assert output(script(start, text)) == ["True", "True", "True", "ended"]


def test_a_worker_starts_no_workers(spawned):
    assert parallel_map(lambda _: cores(), range(2)) == [1, 1]


def test_a_process_that_may_have_no_children_does_the_work_itself(spawned, monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert parallel_map(lambda _: os.getpid(), range(2)) == [os.getpid()] * 2


def test_an_error_arrives_with_its_diagnostics(spawned):
    def fail(n):
        raise InputError(Diagnostic("no such cell"))

    with pytest.raises(InputError, match="no such cell"):
        parallel_map(fail, range(4))


@pytest.mark.libraries
@pytest.mark.parametrize("count", [1, 2])
def test_linear_algebra_has_one_thread_in_a_task_and_its_own_number_after(spawned, count):
    def task(seed):
        vector = np.random.default_rng(seed).normal(size=300_000)  # long enough for OpenBLAS to split the sum
        return vector @ vector, {library["num_threads"] for library in threadpool_info()}

    with threadpool_limits(1):
        expected = [(task(seed)[0], {1}) for seed in range(2)]
    with threadpool_limits(2), use_cores(count):
        before = threadpool_info()
        assert parallel_map(task, range(2)) == expected
        assert threadpool_info()[: len(before)] == before


@each_start
def test_whole_workflows_give_the_same_on_one_core_and_on_two(script, start):
    text = """
        import genelang, genelang.parallel.pool as pool
        pool._WORTH_FORKING = pool._WORTH_SPAWNING = 0
        model = genelang.parse(
            "species R\\ncovariate dose = 1\\nchoice order: 1, 2\\nparam k = 8 in [1, 100]\\n"
            "param gamma = 0.5 in [0.01, 10]\\nlet level = k / gamma\\n0 -> R @ k * dose^order / (1 + R / 50)\\n"
            "R -> 0 @ gamma"
        )
        model = model.changed(data=model.simulate([1, 4], 40, seed=1))

        def results():
            fit = model.fit(seed=1, profile=True)
            found = [fit, fit.predict([2]), fit.rehearse(3), fit.design([1, 2], vary={"dose": [1, 2, 3]})]
            return [each.to_json() for each in (*found, genelang.compare(model, starts=2))]

        with use_cores(1):
            alone = results()
        print(results() == alone)
    """
    assert output(script(start, text)) == ["True"]


def test_the_number_of_cores_can_be_set(monkeypatch):
    monkeypatch.setenv("GENELANG_CORES", "5")
    assert cores() == 5
    monkeypatch.setenv("GENELANG_CORES", "many")
    with pytest.raises(InputError, match="GENELANG_CORES"):
        cores()

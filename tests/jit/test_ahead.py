"""The slowest kernels are compiled by a second process."""

import os
import subprocess
import sys

import pytest

import genelang
from genelang.jit.decorators import SLOW_KERNELS

KERNELS = """
import os
from genelang.jit import cache, decorators

decorators.module_fingerprint = cache.fingerprint  # this module is no part of the package

@decorators.kernel
def quick(x):
    return x + 1

@decorators.slow_kernel("f8")
def slow(x):
    return 2 * x

if os.environ["GENELANG_CORES"] == "1" and os.environ["FAIL"]:
    raise SystemExit(1)
"""


@pytest.mark.parametrize(("cores", "fail", "hits"), [(2, "", 1), (1, "", 0), (2, "yes", 0)])
def test_a_slow_kernel_comes_from_the_second_process_if_there_is_one_and_it_works(tmp_path, cores, fail, hits):
    (tmp_path / "own.py").write_text(KERNELS)
    program = "from own import *; print(quick(1.0), slow(2.0), slow.stats.cache_hits.total())"
    environment = os.environ | {"GENELANG_CACHE": str(tmp_path), "GENELANG_CORES": str(cores), "FAIL": fail}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (f"2.0 4.0 {hits}\n", "")


def test_slow_kernels_are_called_with_the_types_that_they_declare():
    model = genelang.parse("species R\n0 -> R @ if t > 1 then 3 else 1\nR -> 0 @ 1")
    for method in ("fsp", "lna"):
        model.solve([2], method)
    assert len(SLOW_KERNELS) >= 3 and all(each.declared in each.signatures for each in SLOW_KERNELS.values())

"""Compiles the slowest kernels in a second process, while this one compiles the others.

That process starts when the first kernel is missing from the cache, as after an install, and leaves its results there.
If it fails, this process compiles them itself.
"""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from genelang.folders import cache_folder

_POLL_SECONDS = 0.02


class _Compiler:
    """A process that fills these files of the cache, each with the kernel of this full name."""

    def __init__(self, names: Mapping[Path, str]) -> None:
        self._files, nowhere = set(names), subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__, *names.values()]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "GENELANG_CORES": "1"}
        self._process = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=environment)
        atexit.register(self._stop)

    def wait_for(self, file: Path) -> None:
        while file in self._files and not file.exists() and self._process.poll() is None:
            time.sleep(_POLL_SECONDS)

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()


_compilers: list[_Compiler] = []


def compile_ahead(names: Mapping[Path, str]) -> None:
    """Starts on those of these files that are missing, unless that has been done or no second core may be used."""
    from genelang.parallel.cores import cores

    missing = {file: name for file, name in names.items() if not file.exists()}
    if missing and not _compilers and cores() > 1 and os.access(cache_folder(), os.W_OK):
        with suppress(OSError):
            _compilers.append(_Compiler(missing))


def wait_for(file: Path) -> None:
    """Returns once this file is not being worked on."""
    for compiler in _compilers:
        compiler.wait_for(file)


if __name__ == "__main__":
    gc.disable()  # the compiler's objects live to the end, which is near
    for full_name in sys.argv[1:]:
        module, _, function = full_name.rpartition(".")
        slow = getattr(importlib.import_module(module), function)
        slow.compile(slow.declared)

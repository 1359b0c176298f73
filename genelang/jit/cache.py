"""Compiled code on disk, one file for each function, signature and processor, named by content.

Numba's own cache lies beside the source, goes stale when a helper in another file changes, and shares an index
between processes. This one needs no index and no lock: a file is written under another name and then renamed.
"""

from __future__ import annotations

import contextlib
import hashlib
import pickle
import re
import sys
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from genelang.folders import cache_folder

_PACKAGES = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (genelang\.[\w.]+) import", re.MULTILINE)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def fingerprint(source: str) -> str:
    """A hash of the source and of every module of genelang that it imports, directly or not."""
    parts = [source, *map(module_fingerprint, _IMPORT.findall(source))]
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


@cache
def module_fingerprint(module: str) -> str:
    """The fingerprint of a module's file. Compiled code must import as `from genelang.MODULE import …`."""
    path = _PACKAGES.joinpath(*module.split("."))
    return fingerprint((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text(encoding="utf-8"))


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` has stored, or None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return payload if hashlib.sha256(payload).digest() == checksum else None


def write_checked(path: Path, payload: bytes) -> None:
    """Stores a checksum and then the payload, if the file can be written."""
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class ContentCache(NullCache):
    """The cache of one compiled function, with the methods that Numba calls. `content` is a hash of its source.

    A file that is missing, damaged or cannot be written costs a compilation and nothing else.
    """

    def __init__(self, name: str, content: str) -> None:
        self.name, self.content = name, content

    def path(self, signature: Any, codegen: Any) -> Path:
        """The file for this signature, on this processor and these versions of Numba and Python."""
        key = (self.content, str(signature), codegen.magic_tuple(), numba.__version__, sys.version)
        return cache_folder() / f"{self.name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.bin"

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        """The stored code for a signature, or None if it must be compiled."""
        if (payload := read_checked(self.path(sig, target_context.codegen()))) is None:
            return None
        # Stored code needs only Numba's runtime. Its own cache also loads all of the compiler's registries here.
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: CompileResult) -> None:
        """Stores the code that was compiled for a signature."""
        if cres.library.has_dynamic_globals:
            raise TypeError(f"{self.name} holds addresses of this process and cannot be cached")
        write_checked(self.path(sig, cres.codegen), dumps(cres._reduce()))

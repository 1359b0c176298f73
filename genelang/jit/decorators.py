"""The decorators that compile Python functions with Numba.

A *kernel* is a compiled function that Python calls. A *routine* is one that only compiled code calls; it counts no
references, so it cannot allocate or return arrays. A kernel takes a model's generated functions as plain addresses,
so it is compiled once for all models.

Left to itself, Numba compiles a routine anew for each constant argument, unrolls and vectorises every loop, and
turns the routine into machine code both on its own and inside each caller. That takes ten times as long as what is
done here: one version of each routine, with its loops as written, optimised in the kernel that finally holds it.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
from numba import types
from numba.core import sigutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from genelang.jit.ahead import compile_ahead, wait_for
from genelang.jit.cache import ContentCache, module_fingerprint

# Division by zero gives inf or NaN, which callers check. No flag lets the compiler assume that numbers are finite.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_ROUTINE_OPTIONS = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, **OPTIONS}
SLOW_KERNELS: dict[str, Any] = {}  # of the modules that are imported, by their full names


def kernel(function: Callable[..., Any]) -> Any:
    """A function that Python calls. It is cached on disk, and releases the GIL."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    compiled._cache = _KernelCache(function.__name__, module_fingerprint(function.__module__))
    return compiled


def slow_kernel(*arguments: str) -> Callable[[Callable[..., Any]], Any]:
    """A kernel that takes seconds to compile, and so is compiled `ahead`. That needs the types of its arguments."""

    def declare(function: Callable[..., Any]) -> Any:
        compiled = kernel(function)
        compiled.declared = sigutils.normalize_signature(f"({', '.join(arguments)},)")[0]
        SLOW_KERNELS[f"{function.__module__}.{function.__name__}"] = compiled
        return compiled

    return declare


def routine(function: Callable[..., Any]) -> Any:
    """A function that only compiled code calls. Its loops stay as they are written."""
    return _Routine(function, targetoptions=_ROUTINE_OPTIONS, pipeline_class=_LinkedPipeline)


def inlined(function: Callable[..., Any]) -> Any:
    """A routine that becomes part of its caller, and is optimised with the caller's constants."""
    return _Routine(function, targetoptions=_ROUTINE_OPTIONS | {"forceinline": True}, pipeline_class=_LinkedPipeline)


def vectorised(function: Callable[..., Any]) -> Any:
    """A routine whose loops the compiler turns into SIMD code, for which it may reorder sums. It compiles slowly."""
    return _Routine(function, targetoptions=_ROUTINE_OPTIONS | {"fastmath": {"contract", "reassoc", "nsz"}})


class _KernelCache(ContentCache):
    """Takes a kernel that is missing as a sign that the slow ones will be wanted too."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        codegen = target_context.codegen()
        if not (file := self.path(sig, codegen)).exists():
            slow = {each._cache.path(each.declared, codegen): name for name, each in SLOW_KERNELS.items()}
            compile_ahead({other: name for other, name in slow.items() if other != file})
            wait_for(file)
        return super().load_overload(sig, target_context)


class _LinkedLibrary(JITCodeLibrary):
    """LLVM code that is only ever linked into other code, and so is never turned into machine code on its own."""

    def add_ir_module(self, module: Any) -> None:
        """Marks the module's functions to be optimised for size, so that no loop is unrolled."""
        for function in module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("optsize")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        """Left to the kernel that links this code."""

    def _finalize_final_module(self) -> None:
        """Emits no machine code."""
        self._finalized = True

    @property
    def codegen(self) -> Any:
        # With no machine code there is no place for a Python environment, which routines never read.
        return SimpleNamespace(set_env=lambda name, environment: None)


class _LinkedPipeline(Compiler):
    """Numba's compiler, writing into a `_LinkedLibrary`."""

    def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
        super().__init__(typing, target, _LinkedLibrary(target.codegen(), "routine"), *rest)


class _Routine(CPUDispatcher):
    """A compiled function that has one version for all constant arguments of one type."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Types a call as if none of its arguments were a literal."""
        return super().get_call_template([types.unliteral(kind) for kind in args], kws)

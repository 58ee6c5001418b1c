"""Compiles the hot loops with numba, and caches the machine code between runs."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int32]
Row: TypeAlias = Any
"""One element of a structured array. Fields are read and written as row["name"]."""
Rows: TypeAlias = NDArray[Any]
"""A structured array."""

Function = TypeVar("Function", bound=Callable[..., Any])


def _digests() -> list[str]:
    """Of the package's source, and of the part of it that is compiled."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    parts = sources, [source for source in sources if b"\n@jit" in source]
    return [hashlib.sha256(b"".join(part)).hexdigest()[:12] for part in parts]


SOURCE_DIGEST, _COMPILED_DIGEST = _digests()
# numba notices an edit to a function's own file, but not to the files that it calls into.
_CACHE = str(
    Path(numba.config.CACHE_DIR or Path(__file__).parent / "__pycache__", _COMPILED_DIGEST)
)


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's own first imports its whole compiler and SciPy's BLAS, which cached code does not
    need: 25 MB and half a second. This seam is private, so numba's version is bounded."""

    def load_overload(self, signature: object, context: object) -> object:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None


def jit(function: Function) -> Function:
    """Compile on first call a function that creates no array.

    It is inlined into its callers, and skips numba's atomic reference counts, which would
    otherwise cost more than the arithmetic. Division follows IEEE rules instead of raising.
    """
    return _compiled(function, _nrt=False, forceinline=True)


def jit_part(function: Function) -> Function:
    """As `jit`, for a part of compiled code. It compiles in half the time, because it gets no entry
    from Python: called from there, it runs as plain Python."""
    options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, register_jitable(**options)(function))


def jit_allocating(function: Function) -> Function:
    """As `jit`, for a function that creates arrays."""
    return _compiled(function, _nrt=True)


def _compiled(function: Function, **options: bool) -> Function:
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE
    try:
        dispatcher = numba.njit(error_model="numpy", **options)(function)
        dispatcher._cache = _Cache(function)
        return cast(Function, dispatcher)
    finally:
        numba.config.CACHE_DIR = previous

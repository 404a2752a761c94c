"""What stands for a user's own function in the cache."""

import inspect
import io
import pickle
import sys
import sysconfig
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from xxhash import xxh3_128

from htkwrap.shipped import PACKAGE

INSTALLED = [PACKAGE, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))]


def function_digest(function: object, version: object) -> str | None:
    """Of its version and, in case that was forgotten, of the user's code and values that it reaches.

    Files that it reads and installed libraries cannot be seen, so without a version there is none.
    """
    if version is None:
        return None
    try:
        _Describer(description := io.BytesIO()).dump([str(version), function])
    except (pickle.PicklingError, RecursionError, TypeError, ValueError):
        return None
    return xxh3_128(description.getbuffer()).hexdigest()


class _Describer(pickle.Pickler):
    """Pickles functions by their content, not by their names. What it writes is never loaded."""

    def reducer_override(self, value: Any) -> Any:
        if value is list:
            return NotImplemented
        parts = _parts(value)
        # As a list's items they may refer back to the value, as a recursive function does.
        return NotImplemented if parts is None else (list, (), None, iter(parts))


def _parts(value: Any) -> list[object] | None:
    """None for what an ordinary pickle describes well."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, FunctionType):
        return _of_function(value)
    if isinstance(value, type):
        is_own = _is_own(getattr(sys.modules.get(value.__module__), "__file__", None), value.__module__)
        members = {name: each for name, each in vars(value).items() if is_own and _is_written(name, each)}
        return [value.__module__, value.__qualname__, value.__bases__, members]
    if inspect.ismodule(value):
        is_own = _is_own(getattr(value, "__file__", None), value.__name__)
        return [
            value.__name__,
            {name: each for name, each in vars(value).items() if is_own and _is_written(name, each)},
        ]
    if isinstance(value, property):
        return [value.fget]
    if "__wrapped__" in getattr(value, "__dict__", ()) or isinstance(value, staticmethod | classmethod):
        return [value.__wrapped__]
    if hasattr(type(value), "detach") and hasattr(value, "numpy"):  # a tensor's pickle holds its address
        return [value.detach().cpu().double().numpy()]
    try:
        value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except Exception:  # such as a lock or a session, for which only the version can speak
        return [type(value)]
    return None


def _of_function(function: FunctionType) -> list[object]:
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    if not _is_own(function.__code__.co_filename, function.__module__):
        return [function.__module__, function.__qualname__, captured]
    named = {name: function.__globals__.get(name) for name in _names(function.__code__)}
    return [function.__code__, function.__defaults__, function.__kwdefaults__, captured, named]


def _names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return [*code.co_names, *inner]


def _is_own(file: str | None, module: str) -> bool:
    """Whether it is the user's code, in a notebook or a file, and no installed library's."""
    if file is None or file.startswith("<frozen"):
        return module == "__main__"
    return not any(map(Path(file).is_relative_to, INSTALLED))


def _is_written(name: str, member: object) -> bool:
    """Not what Python adds to a class or a module."""
    return not name.startswith(("__", "_abc_")) or isinstance(member, FunctionType)

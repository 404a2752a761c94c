"""Marks the classes that a saved model may hold.

The tags and keys given here are the file format, so classes and attributes can be renamed.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

Class = TypeVar("Class", bound=type)


class Form(NamedTuple):
    """How one class is written in a saved model."""

    tag: str
    cls: type
    attributes: dict[str, str]  # by their keys in the file
    version: int
    added: Mapping[str, object]  # keys that earlier versions lack, and the value that each had in effect


FORMS: dict[str, Form] = {}


def stored(
    tag: str, keys: str = "", *, version: int = 1, added: Mapping[str, object] = {}, **renamed: str
) -> Callable[[Class], Class]:
    """Let saved models hold a class under `tag`, as the attributes that `keys` lists or as `key="attribute"`.

    They are passed to the constructor, except those that end in `_`, which are fitted and are set afterwards.
    A class that comes to compute other numbers needs a new `version`, which earlier releases refuse, and a
    new key that says so. `added` gives that key's value in the older versions.
    """

    def register(cls: Class) -> Class:
        FORMS[tag] = Form(
            tag, cls, {name.rstrip("_"): name for name in keys.split()} | renamed, version, added
        )
        return cls

    return register

"""Every public name says what it takes and shows an example, and all examples print what they say."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import library_reference
import pytest

import htkwrap

PACKAGE = Path(htkwrap.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]
PUBLIC = {
    name: thing
    for package in library_reference.PACKAGES
    for name, thing in library_reference.list_public(package)
}
METHODS = {
    f"{name}.{key}": method
    for name, thing in PUBLIC.items()
    for key, method, is_property in library_reference.list_members(thing)
    if not is_property
}


@pytest.mark.parametrize("module", MODULES)
def test_examples_print_what_they_say(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(import_module(module))
    assert results.attempted
    assert not results.failed


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example(name):
    examples = doctest.DocTestParser().get_examples(PUBLIC[name].__doc__)
    assert any(name in example.source for example in examples)


@pytest.mark.parametrize("name", [*PUBLIC, *METHODS])
def test_the_arguments_that_a_docstring_lists_are_the_real_ones(name):
    thing = (PUBLIC | METHODS)[name]
    listed = re.search(r"^Args:\n((?:    .*\n?)+)", inspect.getdoc(thing), re.MULTILINE)
    described = re.findall(r"^    (\w+):", listed[1], re.MULTILINE) if listed else []
    assert described == library_reference.list_arguments(thing)

import os
from pathlib import Path

import pytest
from hypothesis import settings

import htkwrap

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test touches the user's cache or data."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HTKWRAP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HTKWRAP_DATA", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def demo(own_cache, tmp_path_factory):
    """A run folder, to be read only."""
    return _run("demo", tmp_path_factory)


@pytest.fixture(scope="session")
def demo_sequence(own_cache, tmp_path_factory):
    return _run("demo_sequence", tmp_path_factory)


@pytest.fixture
def one_core():
    with htkwrap.using(jobs=1):
        yield


def _run(recipe, tmp_path_factory):
    out = tmp_path_factory.mktemp(recipe)
    htkwrap.run(recipe, out=out, engine="builtin", jobs=1)
    return out


@pytest.fixture(scope="session")
def shared():
    if not (folder := os.environ.get("HTKWRAP_SHARED")):
        pytest.skip("needs the real corpora and HTK's models of them: name their folder in HTKWRAP_SHARED")
    return Path(folder).resolve(strict=True)

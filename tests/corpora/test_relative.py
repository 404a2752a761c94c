"""Paths across folders and drives, against the standard library's rules for Windows."""

import ntpath
from pathlib import PureWindowsPath

from hypothesis import given
from hypothesis import strategies as st

from htkwrap.data.files import make_relative, shorten_paths

PATHS = st.builds(
    lambda drive, parts: PureWindowsPath(drive, *parts),
    st.sampled_from(["C:\\", "c:\\", "D:\\", "\\\\lab\\audio\\"]),
    st.lists(st.sampled_from(["a", "A", "b", "my files"]), max_size=3),
)


@given(PATHS, PATHS)
def test_a_relative_path_leads_there_from_any_drive(path, start):
    relative = make_relative(path, start)
    assert PureWindowsPath(ntpath.normpath(ntpath.join(start, relative))) == path
    if path.drive.lower() == start.drive.lower():
        assert relative == ntpath.relpath(path, start).replace("\\", "/")


@given(st.lists(PATHS, min_size=1, max_size=4))
def test_short_names_are_relative_and_tell_files_apart(folders):
    files = [folder / "x.wav" for folder in folders]
    names = list(map(PureWindowsPath, shorten_paths(files)))
    assert not any(name.anchor for name in names)
    assert len(set(names)) == len(set(files))
    if len({file.drive.lower() for file in files}) == 1:
        assert [ntpath.commonpath(folders) / name for name in names] == files


def test_drives_become_folders():
    files = [PureWindowsPath(r"C:\calls\a.wav"), PureWindowsPath(r"\\lab\audio\a.wav")]
    assert shorten_paths(files) == ["C/calls/a.wav", "lab/audio/a.wav"]

"""A user's own templates. The stand-in that some of these tests run on is not HTK."""

import shutil

import driving
import numpy as np
import pytest
import recording
from driving import frames, speech, transcripts
from recording import TRAIN

import htkwrap
from htkwrap.core.coding import Coding
from htkwrap.core.errors import InputError
from htkwrap.core.shipped import TEMPLATES
from htkwrap.htk.files import NAMES, Templates, try_templates


def shipped(name):
    return (TEMPLATES / f"{name}.j2").read_text()


def changed(tmp_path, name, source):
    return try_templates(tmp_path, Templates(((name, source),)), Coding(kind="MFCC"))


@pytest.fixture(params=driving.REAL_AND_STAND_IN)
def installed(request, monkeypatch, tmp_path):
    driving.use(request.param, monkeypatch, tmp_path)


def test_a_setting_reaches_hcopy(installed, tmp_path):
    own = "# mine\n" + shipped("hcopy.cfg") + "USEPOWER = T\nZMEANSOURCE = T\n"
    engine = driving.driver(tmp_path, **{"hcopy.cfg": own})
    [coded] = engine.code(speech("wav/u01.wav"), Coding(kind="FBANK", channels=24))
    np.testing.assert_allclose(coded, frames(["power_zmean"], "coding").rows(), atol=1e-3)
    assert engine.key != driving.driver(tmp_path).key


def test_a_floor_outlasts_initialisation(installed, tmp_path):
    engine = driving.driver(
        tmp_path, macros="# higher\n" + shipped("macros").replace("(value)", "(value * 50)")
    )
    features, usual = frames(TRAIN, "user"), recording.models("user/states1/hmm0")
    first = engine.initialise(driving.prototypes(usual), features, recording.examples(features))
    trained, _ = engine.reestimate(first, features, transcripts(TRAIN))
    np.testing.assert_allclose(trained.variances.min(axis=(0, 1, 2)), 50 * usual.floor, rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_comment_changes_nothing_and_reaches_only_configurations(tmp_path, name):
    assert changed(tmp_path, name, "# mine\n{# and Jinja's #}\n" + shipped(name)) == []
    commented = [path.name for path in tmp_path.iterdir() if "mine" in path.read_text()]
    assert commented == [name] * name.endswith(".cfg")


def test_the_builtin_engine_takes_comments_and_refuses_more(tmp_path):
    folder = shutil.copytree(TEMPLATES, tmp_path / "my templates")
    settings = {"templates": str(folder)}
    (folder / "hcopy.cfg.j2").write_text("# mine\n" + shipped("hcopy.cfg"))
    assert htkwrap.check("demo", engine="builtin", settings=settings).to_numpy().sum() == 120
    (folder / "hcopy.cfg.j2").write_text(shipped("hcopy.cfg") + "DELTAWINDOW = 3\n")
    with pytest.raises(InputError, match=r"change hcopy\.cfg, which only HTK reads"):
        htkwrap.check("demo", engine="builtin", settings=settings)


@pytest.mark.parametrize(
    ("name", "source", "reason"),
    [
        ("hcopy.cfg", "HWAVEFILTER = true", "could name a command"),
        ("hcopy.cfg", "HSHELL: hwavefilter = true", "could name a command"),
        ("hcopy.cfg", "{{ 'HWAVE' ~ 'FILTER' }} = true", "could name a command"),
        ("hcopy.cfg", "NUMCHANS = 13 HWAVEFILTER = true", "could name a command"),
        ("hcopy.cfg", "HWAVEFILTER = T", "could name a command"),
        ("hcopy.cfg", "CMEANDIR = elsewhere", "or a file"),
        ("hcopy.cfg", '#include "other.cfg"', "open another file"),
        ("hcopy.cfg", "#" + " " * 300 + "HWAVEFILTER = true", "at most 250 bytes"),
        ("map.cfg", "HMMDEFFILTER = true", "could name a command"),
        ("labels.mlf", '#!MLF!#\n"*" -> "elsewhere"', "open another file"),
        ("labels.mlf", '#!MLF!#\n"true |"', "run a command"),
        ("dict", r"a \174", "run a command"),
        ("macros", '~o <InputXForm> ~j "other"', "open another file"),
        ("split.hed", 'LS "other"', "not an MU or MD command"),
        ("proto", "{{ kind.__class__ }}", "unsafe"),
        ("proto", "{{ transitions.clear() }}", "unsafe"),
        ("proto", "{% include 'other.txt' %}", "other.txt"),
        ("proto", "{% include 'proto' %}", "recursion"),
        ("proto", "{{ nothing }}", "'nothing' is undefined"),
        ("proto", "\n{% if %}", "line 2"),
        ("proto", "{{ range(1000000)|list }}", "too big"),
    ],
)
def test_refused(tmp_path, name, source, reason):
    with pytest.raises(InputError, match=f"{name}.j2 cannot be used: .*{reason}"):
        changed(tmp_path, name, source)


@pytest.mark.parametrize(
    "addition", ["{% if channels == 40 %}USEPOWER = T{% endif %}", "# {% set lifter = 0 %}", "DOUBLEFFT = T"]
)
def test_a_change_counts_whether_or_not_it_shows_in_a_trial(tmp_path, addition):
    assert changed(tmp_path, "hcopy.cfg", f"{addition}\n{shipped('hcopy.cfg')}") == ["hcopy.cfg"]


def test_a_users_numbers_are_made_unmistakable_too():
    own = Templates((("hcopy.cfg", "HPARM: targetrate=100000\nADDDITHER = 1e-05 # faint\n"),))
    assert own.render("hcopy.cfg") == "HPARM: targetrate = 100000.01\nADDDITHER = 0.00001 # faint\n"


def test_a_folder_with_no_template_or_a_misnamed_one(tmp_path):
    with pytest.raises(InputError, match="no templates here"):
        Templates.from_folder(tmp_path)
    (tmp_path / "hcopy.conf.j2").touch()
    with pytest.raises(InputError, match=r"Did you mean 'hcopy\.cfg'"):
        Templates.from_folder(tmp_path)

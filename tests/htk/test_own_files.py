"""A user's own config, prototype and script for HHEd: against HTK's recording, and through whole runs."""

import re

import driving
import numpy as np
import pandas as pd
import pytest
import recording
from hypothesis import given
from hypothesis import strategies as st
from recording import FOLDER, assert_same_models
from running import outcome_of, scores_of, study_of

import htkwrap
from htkwrap import HtkwrapError
from htkwrap.core.hmms import Models
from htkwrap.hmm.builtin.engine import BuiltinEngine
from htkwrap.htk.macros import read_macros, write_macros
from htkwrap.htk.scripts import WITH_FILES, read_script
from htkwrap.runtime.workers import Workers

SHAPES = FOLDER / "shapes"
BUILTIN = BuiltinEngine(Workers())
QUICK = [
    "features.mfb=null",
    "tasks.binary=null",
    "protocols={halves: {split: speaker, folds: 2}}",
    "model.passes=1",
]
CONFIG = """# As it has been for years
SOURCEFORMAT = NIST
TARGETKIND = MFCC_0
TARGETRATE = 100000.0
SAVECOMPRESSED = T
WINDOWSIZE = 200000.0
NUMCHANS = 24
NUMCEPS = 8
"""


def write_prototype(path, kind="MFCC_0_D", size=18, gaussians=1):
    gaussian = f"<Mean> {size}\n{' 0.0' * size}\n<Variance> {size}\n{' 1.0' * size}\n"
    state = f"<NumMixes> {gaussians}\n" + "".join(
        f"<Mixture> {n + 1} {1 / gaussians}\n{gaussian}" for n in range(gaussians)
    )
    rows = ["0 1 0 0", "0 0.5 0.3 0.2", "0 0 0.6 0.4", "0 0 0 0"]
    path.write_text(
        f'~o <VecSize> {size} <{kind}>\n~h "proto"\n<BeginHMM>\n<NumStates> 4\n<State> 2\n{state}'
        f"<State> 3\n{state}<TransP> 4\n" + "\n".join(rows) + "\n<EndHMM>\n"
    )
    return path


@pytest.fixture
def script(tmp_path):
    def read(text):
        (tmp_path / "my.hed").write_text(text, "utf-8")
        return read_script(tmp_path / "my.hed")

    return read


@pytest.fixture(params=["builtin", *driving.REAL_AND_STAND_IN])
def engine(request, monkeypatch, tmp_path):
    if request.param == "builtin":
        return BUILTIN
    driving.use(request.param, monkeypatch, tmp_path)
    return driving.driver(tmp_path)


def in_order(models):
    return models.take(np.argsort(models.names))


def test_the_recorded_scripts(engine, tmp_path):
    texts = [(SHAPES / "init" / name).read_text() for name in ("nas", "obs", "sil", "sp", "vow")]
    (tmp_path / "init").write_text("".join(text[text.index("~h") :] for text in texts))
    edited = engine.edit(read_macros(FOLDER / "macros", tmp_path / "init"), read_script(SHAPES / "sil.hed"))
    assert_same_models(edited, in_order(recording.models("shapes/hmm0")))
    assert edited.state_ties[2, 1] == edited.state_ties[3, 0]
    before, after = (in_order(recording.models(f"shapes/hmm{number}")) for number in (1, 2))
    assert_same_models(engine.edit(before, read_script(SHAPES / "mu2.hed")), after)


@pytest.mark.parametrize(
    "text",
    [
        "AT 2 4 0.25 {*.transP}\nRT 2 3 {nas.transP}",
        "AT 2 2 0.9 {(nas,vow).transP}",
        "TI all {*.transP}\nAT 2 4 0.1 {sil.transP}",
        "TI back {vow.transP,nas.transP}",
        "TI ends {*.state[2,4]}\nMU 3 {vow.state[2].mix}",
        "MU 4 {sil.state[2-4].mix}\nMU +1 {*.state[3].mix}",
    ],
)
def test_the_engines_edit_alike_and_go_on_training_alike(engine, script, text):
    models, frames = recording.models("hmm1"), driving.frames(recording.TRAIN)
    results = []
    for editor in (BUILTIN, engine):
        edited = editor.edit(models, script(text))
        trained, _ = editor.reestimate(edited, frames, driving.transcripts(recording.TRAIN))
        results.append([edited, trained, editor.split(edited, 2)])
    for ours, theirs in zip(*results, strict=True):
        assert_same_models(ours, theirs)
        for ties in ("state_ties", "transition_ties"):
            assert len(np.unique(getattr(ours, ties))) == len(np.unique(getattr(theirs, ties)))


def test_what_the_commands_do(script):
    models = recording.models("hmm1")
    nas, sil = map(models.names.index, ("nas", "sil"))
    removed = BUILTIN.edit(models, script("AT 2 4 0.5 {nas.transP} RT 2 2 {nas.transP}")).transitions[nas, 1]
    onward = 0.5 * models.transitions[nas, 1, 2]
    np.testing.assert_allclose(removed, np.array([0, 0, onward, 0.5, 0]) / (onward + 0.5), rtol=1e-6)
    tied = BUILTIN.edit(models, script("TI t {sil.transP, nas.transP}"))
    np.testing.assert_array_equal(tied.transitions[sil], models.transitions[nas])
    counts = BUILTIN.edit(
        models, script("MU 3 {sil.state[2-3].mix}\nMU +1 {s*.state[3-9].mix}")
    ).count_gaussians()
    assert counts[sil].tolist() == [3, 4, 2]
    assert counts.sum() == 9 + 3 * 3


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", "*"]), st.integers(2, 4), st.integers(1, 5)), max_size=4)
)
def test_any_counts_of_gaussians_survive_a_macro_file(tmp_path_factory, splits):
    folder = tmp_path_factory.mktemp("splits")
    (folder / "s.hed").write_text(
        "".join(f"MU {n} {{{name}.state[{state}].mix}}\n" for name, state, n in splits)
    )
    models = BUILTIN.edit(Models.make_prototypes("ab", "USER", 3, np.ones(2)), read_script(folder / "s.hed"))
    write_macros(folder / "models", models)
    np.testing.assert_array_equal(read_macros(folder / "models").weights, models.weights)
    np.testing.assert_allclose(models.weights.sum(axis=2), 1)


def test_a_script_as_people_save_it(script):
    plain = script('AT 2 4 0.2 {a.transP,b.transP}\nTI "ST_1" {a.state[2],b.state[2]}\n').format_lines("ab")
    untidy = '\ufeff# why\r\n\r\nat 2 4 0.2 { ("a", "b").transP }  // both\r\n'
    untidy += "TI ST_1\t{a.state[2],\r\n b.state[2]}"
    assert script(untidy).format_lines("ab") == plain


def test_hhed_gets_only_our_own_names(script):
    lines = script('TI LS {("Ärger",3:).state[2]}\nDP "|x" 1 UF\nMD 1 {Ä*.state[2].mix}').format_lines(
        ["3:", "Ärger"]
    )
    assert lines == [
        "TI my_LS {m001.state[2],m000.state[2]}",
        "DP my_x7cx 1 my_UF",
        "MD 1 {m001.state[2].mix}",
    ]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        *((f"TR 1\n{command} somewhere", f"my.hed:2: {command} names a file") for command in WITH_FILES),
        ("MX 2 {*.state[2].mix}", "no command 'MX'"),
        ("AT 2 4 {a.transP}", "AT takes, in this order"),
        ("MU 2 {*.state[2-4].mix", "MU takes"),
        ("MU 2 {*.states[2].mix}", "cannot read the items"),
        ("MU 2 {}", "cannot read the items"),
        ("AT 2 4 0.2 {a.state[2]}", "must end in .transP"),
        ("TI v {*.state[2].mix[1].cov}", "come apart again"),
        ("AT 2 4 0.2 {sil.transP}", "no model is called 'sil'"),
        ("AT 2 6 0.2 {a.transP}", "no transition from 2 to 6"),
        ("AT 2 4 1.5 {a.transP}", "between 0 and 1"),
        ("RT 1 2 {a.transP}", "no other transition"),
        ("RT 3 4 {a.transP}", "no way through 'a'"),
        ("MU 2 {a.state[7].mix}", "names no state"),
        ("MU 999999 {a.state[2].mix}", "1 to 256 Gaussians"),
        ("MD 1 {*.state[2-4].mix}", "this MD needs HTK's own HHEd"),
    ],
)
def test_a_script_that_cannot_work_is_refused_with_its_cause(script, text, complaint):
    with pytest.raises(HtkwrapError, match=re.escape(complaint)):
        BUILTIN.edit(Models.make_prototypes("ab", "USER", 3, np.ones(2)), script(text))


@pytest.fixture
def recipe(tmp_path):
    """Writes a recipe beside its three files, which it names by relative paths."""

    def write(parent, edits):
        (tmp_path / "my.cfg").write_text(CONFIG)
        write_prototype(tmp_path / "proto")
        (tmp_path / "tie.hed").write_text(edits)
        (tmp_path / "mine.yaml").write_text(
            f"extends: {parent}\nfeatures: {{mfcc: {{config: my.cfg}}}}\n"
            "model: {prototype: proto, edit: tie.hed, mixtures: 1}\n"
        )
        return tmp_path / "mine.yaml"

    return write


@pytest.mark.parametrize("which", ["builtin", *driving.REAL_AND_STAND_IN])
@pytest.mark.parametrize(
    ("parent", "settings", "name", "first", "second"),
    [
        ("demo", QUICK, "mfcc", "F", "B"),
        (
            "demo_sequence",
            [*QUICK[2:], "systems={combined: all}", "rescoring=null"],
            "combined",
            "joy",
            "anger",
        ),
    ],
)
def test_both_papers_run_with_all_three_files(
    which, parent, settings, name, first, second, recipe, monkeypatch, tmp_path
):
    if which != "builtin":
        driving.use(which, monkeypatch, tmp_path)
    edits = f"TI t {{*.transP}}\nTI s {{({first},{second}).state[3]}}\nMU 3 {{{first}.state[2].mix}}\n"
    engine = "builtin" if which == "builtin" else "htk"
    htkwrap.run(recipe(parent, edits), settings=settings, out=tmp_path / "run", engine=engine, jobs=1)
    models = read_macros(tmp_path / f"run/model/{name}.mmf")
    one, other = (models.names.index(label.lower()) for label in (first, second))
    assert (models.kind, models.states, len(models.floor)) == ("MFCC_0_D", 2, 18)
    assert len(set(models.transition_ties)) == 1
    assert models.state_ties[one, 1] == models.state_ties[other, 1]
    assert models.count_gaussians().sum() == models.state_ties.size + 2
    method = (tmp_path / "run/method.md").read_text("utf-8")
    assert all(
        words in method for words in ("NUMCHANS = 24", "24 channels", "0 0.5 0.3 0.2", "TI t {*.transP}")
    )
    assert htkwrap.predict(tmp_path / "run", FOLDER / "wav/u01.wav", jobs=1)["system"][0] == name


def test_a_config_gives_what_the_same_keys_give(recipe):
    own = outcome_of(recipe("demo", ""), *QUICK, "model.prototype=null", "features.mfcc.kind=MFCC_0_D_Z")
    keys = "features.mfcc={kind: MFCC_0_D_Z, channels: 24, cepstra: 8, window: 0.02}"
    assert scores_of(own, "uar") == scores_of(outcome_of("demo", *QUICK, keys, "model.mixtures=1"), "uar")


def test_an_edited_file_is_not_taken_from_the_cache(recipe, tmp_path):
    for count in (2, 3):
        path = recipe("demo", f"MU {count} {{*.state[2].mix}}")
        htkwrap.run(path, settings=QUICK, out=tmp_path / "run", engine="builtin", jobs=1)
        assert read_macros(tmp_path / "run/model/mfcc.mmf").components == count
    htkwrap.run(tmp_path / "run/recipe.yaml", out=tmp_path / "again", engine="builtin", jobs=1)
    pd.testing.assert_frame_equal(*(pd.read_csv(tmp_path / out / "results.csv") for out in ("run", "again")))


@pytest.mark.parametrize("which", driving.REAL_AND_STAND_IN)
def test_other_commands_go_to_hhed_and_are_refused_by_name_without_it(which, recipe, monkeypatch, tmp_path):
    path = recipe("demo", "TR 1\nAT 3 2 0.1 {S.transP}\n")
    with pytest.raises(HtkwrapError, match=r"tie\.hed:1: this TR needs HTK's own HHEd"):
        htkwrap.check(path, settings=QUICK, engine="builtin")
    driving.use(which, monkeypatch, tmp_path)
    htkwrap.run(path, settings=QUICK, out=tmp_path / "run", engine="htk", jobs=1)
    assert (tmp_path / "run/htk/mfcc/03_edit/edit.hed").read_text() == "TR 1\nAT 3 2 0.1 {s.transP}\n"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (
            ["features.mfcc={kind: MFCC_0_D_A}"],
            "it is for 18 features of kind MFCC_0_D, and the recipe gives 39",
        ),
        (["features.mfcc.channels=20"], "the config gives all settings"),
        (["model.states=4"], "Remove `states` and `topology`"),
        (["model.edit=absent.hed"], "model.edit: there is no"),
        (["measures=spectral"], "this recipe trains none"),
    ],
)
def test_files_that_do_not_fit_the_recipe(recipe, settings, complaint):
    with pytest.raises(HtkwrapError, match=re.escape(complaint)):
        study_of(recipe("demo", ""), *QUICK, *settings)


def test_notices_of_what_may_not_be_meant(recipe, tmp_path):
    path = recipe("demo", "MU 2 {*.state[2].mix}")
    (tmp_path / "my.cfg").write_text(CONFIG + "NUMCHAN = 12\nSOURCERATE = 1250\n")
    study = study_of(path, *QUICK, "model.mixtures=4")
    assert study.plan.corpus.rate == 8000
    notices = " ".join(study.findings.notices)
    assert "Did you mean NUMCHANS?" in notices
    assert "every state is then raised to 4" in notices


def test_a_prototypes_gaussians_and_a_script_in_python(tmp_path):
    (tmp_path / "tie.hed").write_text("TI t {*.transP}")
    frames = list(np.random.default_rng(0).normal(size=(8, 40, 2)))
    own = {"prototype": write_prototype(tmp_path / "proto", "USER", 2, 3), "edit": tmp_path / "tie.hed"}
    models = htkwrap.HMMSet(mixtures=1, passes=1, **own).fit(frames, ["a", "b"] * 4).models_
    assert models.count_gaussians().tolist() == [[3, 3], [3, 3]]
    np.testing.assert_array_equal(*models.transitions)


def test_a_penalty_and_a_bigram_for_the_phone_classes(tmp_path):
    def run(name, *settings):
        htkwrap.run("demo", settings=[*QUICK, *settings], out=tmp_path / name, engine="builtin", jobs=1)
        return pd.read_csv(tmp_path / name / "segments.csv")

    assert len(run("penalty", "decoding.penalty=-300")) < 0.9 * len(run("loop"))
    run("bigram", "decoding={bigram_weight: 5, penalty: -10}")
    [measure] = htkwrap.Model.load(tmp_path / "bigram").systems["mfcc"].measures
    numbers = htkwrap.PhoneClasses().numbers
    counts = np.ones((8, 8))
    reference = htkwrap.load("timit", "demo_reference")
    for item in reference.take(~reference.held_out).utterances:
        spoken = [numbers[phone.label] for phone in item.phones]
        np.add.at(counts, (spoken[:-1], spoken[1:]), 1)
    expected = 5 * np.log(counts / counts.sum(axis=1, keepdims=True)) - 10
    np.testing.assert_allclose(measure.hmms_.network.costs()[1:], expected, atol=1e-3)
    fitted = pd.read_csv(tmp_path / "bigram/fitted.csv")
    predicted = htkwrap.predict(tmp_path / "bigram", htkwrap.load("csv", "demo_emotions")[:5], jobs=1)
    np.testing.assert_allclose(predicted["p_anger"], fitted["p_anger"][:5], atol=1e-4)

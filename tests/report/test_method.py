"""The method section: every part describes itself, with the values that were used and no others."""

import re
import shutil
import subprocess
from typing import Literal, get_args, get_origin

import key_tables
import numpy as np
import pytest

import htkwrap
from htkwrap.classifiers.settings import CLASSIFIERS, ClassifierSettings
from htkwrap.core.errors import HtkwrapError
from htkwrap.data.augmentation import Augment, Codec, Microphone, Noise, Reverberation, Speed
from htkwrap.data.splicing import Conditions, Splicing
from htkwrap.features.extractor import Extractor
from htkwrap.features.kinds import KINDS
from htkwrap.hmm.topology import Topology
from htkwrap.measures.base import Measure
from htkwrap.measures.settings import AUDIO_MEASURES, PhoneDecoding, import_measure
from htkwrap.recipes.utterance.settings import Adaptation
from htkwrap.report.blocks import Listing, Passage, ReportSection
from htkwrap.report.prose import format_latex_text, format_markdown
from htkwrap.sequence.settings import Decoding, Rescoring, Silence

PARTS = [
    *(Topology(), PhoneDecoding(), Adaptation(), ClassifierSettings(), Silence(method="fixed"), Conditions()),
    *(htkwrap.Mfcc(kind="MFCC_E"), htkwrap.Plp(), htkwrap.Fbank(), htkwrap.Prosody(), Augment(speed=True)),
    *(Codec(), Microphone(), Noise(), Reverberation(), Speed(), Splicing(train=True)),
    Decoding(penalty=-10, bigram_weight=1),
    Rescoring(measures="spectral", boundaries="learned", weight=1, per_second=1),
]


def list_other_values(part, key):
    value, nested = getattr(part, key), key_tables.parts(type(part).model_fields[key].annotation)
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, value / 2 - 0.001, value + 0.01]
    if isinstance(value, tuple):
        return [(value[0], value[0])] if value[0] != value[1] else [(1, 2)]
    choices = [choice for each in nested if get_origin(each) is Literal for choice in get_args(each)]
    return [choice for choice in choices if choice not in np.ravel(value)]


@pytest.mark.parametrize("part", PARTS, ids=lambda part: type(part).__name__)
def test_a_change_to_any_value_that_has_an_effect_changes_the_words(part):
    def describe(settings):
        return settings.describe(True) if isinstance(settings, ClassifierSettings) else settings.describe()

    tried = []
    for key in type(part).model_fields.keys() - {"share"}:  # which `Augment` gives for all alterations
        for value in list_other_values(part, key):
            try:
                changed = type(part)(**part.model_dump(exclude_defaults=True) | {key: value})
            except HtkwrapError:
                continue
            tried.append(key)
            assert describe(changed) != describe(part), key
    assert tried


def test_every_measure_and_kind_of_feature_has_words_of_its_own():
    for measure in [htkwrap.NeutralModel, *map(import_measure, AUDIO_MEASURES)]:
        assert measure.describe is not Measure.describe
    for kind in KINDS.values():
        assert kind.describe is not Extractor.describe


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_names_each_of_its_settings_and_no_other(name):
    words = ClassifierSettings(name=name).describe()
    assert set(re.findall(r"[:;] (\w+) was", words)) == set(CLASSIFIERS[name].settings)


def test_the_demo_has_what_was_used_and_nothing_else(demo, demo_sequence):
    method = (demo / "method.md").read_text("utf-8")
    for words in ("synthetic speech", "20 random splits", "1, 2 and 4 Gaussians", "13 channels", "C. Busso"):
        assert words in method
    for words in ("100", "MAP", "regress", "Hübner", "PyTorch", str(demo.parent)):
        assert words not in method
    assert "20 random splits" in (demo / "report.html").read_text("utf-8")
    sequences = (demo_sequence / "method.md").read_text("utf-8")
    assert "adaptive threshold" in sequences
    assert "0.42" not in sequences


HOSTILE = ReportSection(
    "Method",
    [
        Passage("<b>a</b> & _b_", [r"\input{x} 100 % [a](b) `c` $d$ MFCC_0 怒 " + "ab" * 32]),
        Listing("f", "```\n~h <a> {*}\n\n\\end"),
    ],
)


def test_a_users_words_stay_text_in_markdown():
    markdown = pytest.importorskip("markdown_it").MarkdownIt().render(format_markdown(HOSTILE))
    assert set(re.findall(r"<(\w+)", markdown)) == {"h1", "h2", "p", "pre", "code"}
    assert r"\input{x} 100 % [a](b) `c` $d$ MFCC_0" in markdown


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_alone_and_in_two_columns(demo, demo_sequence, tmp_path):
    (tmp_path / "hostile.tex").write_text(format_latex_text(HOSTILE), "utf-8")
    shutil.copy(demo / "method.tex", tmp_path / "one.tex")
    shutil.copy(demo_sequence / "method.tex", tmp_path / "two.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\begin{document}\input{one}\input{two}\input{hostile}\end{document}"
    )
    for name in ("paper", "one"):
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", name]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
        assert "Overfull" not in log

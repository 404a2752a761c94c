import html
import io
import json
import re
import shutil
import subprocess
from base64 import b64decode
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from made_up import context_of, corpus_of
from matplotlib import rc_context
from matplotlib.backends.backend_agg import FigureCanvasAgg
from sklearn.metrics import balanced_accuracy_score

import htkwrap
from htkwrap.cli.console import Console
from htkwrap.cli.summaries import show_comparison, show_results
from htkwrap.evaluation.folds import Fold
from htkwrap.formats.results import write_csv
from htkwrap.report import page
from htkwrap.report.blocks import Best, Plot, Points, ReportTable
from htkwrap.report.canvas import SETTINGS, Canvas, make_small_font, use_small_font
from htkwrap.report.latex import fit_to_page, format_latex

EMOTIONS = ["anger", "joy", "neutral"]
AWKWARD = ["[a]&b_c%d#$^~\\input{x}", '*<é|ß>"--', "怒り", "гнев", "a_label_that_goes_on_and_on_" * 3]
UNASSIGNED = "\U00010a00"  # Kharoshthi, which few computers can draw


def guesses(corpus, skill, seed):
    labels, truth = np.unique(corpus["emotion"], return_inverse=True)
    odds = np.random.default_rng(seed).random((len(corpus), len(labels))) + skill * np.eye(len(labels))[truth]
    return odds / odds.sum(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def study():
    arousal, noise = np.random.default_rng(0).normal(size=(2, 240))
    corpus = corpus_of(
        np.repeat(list("abcdefgh"), 30), EMOTIONS * 80, arousal=arousal, room=["x", "y", "y", ""] * 60
    )
    predictions = {"strong": guesses(corpus, 0.6, 2), "weak": guesses(corpus, 0.1, 1)}
    return corpus, predictions | {"close": arousal + noise / 3, "far": arousal + noise}


def blocks_of(context):
    return [block for make in page.SECTIONS for block in make(context).blocks]


def words_of(context):
    """All but tables and figures."""
    return " ".join(str(block) for block in blocks_of(context) if not isinstance(block, ReportTable | Plot))


def write_run(folder, outcome, *systems):
    folder.mkdir()
    (folder / "provenance.json").write_text(json.dumps({"synthetic": False}))
    for name in ("results", "predictions"):
        table = outcome.get_table(name)
        write_csv(folder / f"{name}.csv", table[table["system"].isin(systems)])


def test_the_findings_are_the_predictions(study):
    corpus, predictions = study
    context = context_of(corpus, predictions, "report_by=room")
    found = np.array(EMOTIONS)[predictions["strong"].argmax(axis=1)]

    def uar(items):
        return 100 * balanced_accuracy_score(corpus["emotion"][items], found[items])

    classes, numbers = (" ".join(each.sentences) for each in blocks_of(context) if isinstance(each, Points))
    assert f"“strong” reached UAR {uar(slice(None)):.1f} %" in classes
    assert all(words in classes for words in ("never heard", "Guessing gives 33.3 %.", "is significant"))
    assert f"from {min(uar(corpus['speaker'] == name) for name in 'abcdefgh'):.1f} %" in classes
    assert f"(unknown) {uar(corpus['room'] == ''):.1f} %, x {uar(corpus['room'] == 'x'):.1f} %" in classes
    assert "“close” reached CCC 0.9" in numbers
    assert "confounded" not in words_of(context)

    tables = {block.name: block.rows for block in blocks_of(context) if isinstance(block, ReportTable)}
    scores = [float(row[1]) for row in tables["speakers_all"]]
    assert scores == sorted(scores)
    confidence = np.where(found != corpus["emotion"], predictions["strong"].max(axis=1), 0)
    assert [row[2] for row in tables["errors_all"]] == [f"item{n}" for n in np.argsort(-confidence)[:10]]
    plots = {block.name.split("_")[0] for block in blocks_of(context) if isinstance(block, Plot)}
    assert plots == {"confusions", "scatter", "speakers", "systems"}


def test_the_recipes_first_system_leads_although_it_loses(study):
    corpus, predictions = study
    blocks = blocks_of(
        context_of(corpus, {name: predictions[name] for name in ("weak", "strong", "far", "close")})
    )
    assert [each.sentences[0].split()[0] for each in blocks if isinstance(each, Points)] == [
        "“weak”",
        "“far”",
    ]
    tables = {block.name: block for block in blocks if isinstance(block, ReportTable)}
    for task, system in [("all", "weak"), ("arousal", "far")]:
        assert f"“{system}”" in tables[f"errors_{task}"].caption
        assert f"worst to best for “{system}” " in tables[f"speakers_{task}"].caption
    assert [tables[f"classes_{name}_all_test"].folded for name in ("weak", "strong")] == [False, True]


@pytest.mark.parametrize(
    ("speakers", "setting", "words"),
    [
        (list("ab") * 120, "seed=0", "does not hold for new speakers"),
        ([""] * 240, "seed=0", "may not hold for new ones"),
        (list("abc") * 80, "seed=0", "Speaker and emotion are confounded"),
        (None, "protocols.test.normalise=true", "protocol: test (normalised)"),
        (None, "protocols.test.enrol=3", "enrolled with 3 neutral items"),
        (
            None,
            "augment.noise.snr=[5, 20]",
            "1 altered copy of each item, and no copy was tested. A copy got synthetic noise",
        ),
    ],
)
def test_it_says_what_a_score_is_worth(study, speakers, setting, words):
    corpus = corpus_of(speakers or study[0]["speaker"], EMOTIONS * 80)
    assert words in words_of(context_of(corpus, {"weak": study[1]["weak"]}, setting))


def test_a_target_that_follows_the_speaker_is_called_confounded():
    arousal = np.repeat(np.arange(6.0), 5) + np.tile(np.arange(5) / 5, 6)
    corpus = corpus_of(np.repeat(list("abcdef"), 5), [""] * 30, arousal=arousal)
    words = words_of(context_of(corpus, {"constant": np.ones(30)}))
    assert "Speaker and arousal are confounded" in words
    assert "not clearly better" in words


def test_the_matrix_has_training_corpora_in_rows():
    corpus = corpus_of("aabb", "xyxy", corpus=["here", "here", "there", "there"])
    here, there = np.arange(4).reshape(2, 2)
    folds = [Fold("here -> there", here, there), Fold("there -> here", there, here)]
    context = context_of(corpus, {"one": np.eye(2)[[0, 1, 0, 0]]}, "protocols.test.split=matrix", folds=folds)
    (matrix,) = (each for each in blocks_of(context) if getattr(each, "name", "").startswith("matrix"))
    assert [matrix.header[1:], *matrix.rows] == [
        ["here", "there"],
        ["here", "", "50.0"],
        ["there", "100.0", ""],
    ]


@pytest.mark.parametrize("known", [True, False])
def test_compare_agrees_with_a_runs_own_paired_tests(study, tmp_path, known):
    corpus, predictions = study
    if not known:
        corpus = corpus_of([""] * 240, corpus["emotion"], arousal=corpus["arousal"])
    outcome = context_of(corpus, predictions).outcome
    write_run(tmp_path / "one", outcome, "strong", "close")
    write_run(tmp_path / "two", outcome, "weak", "far")
    compared, own = (
        htkwrap.compare(tmp_path / "one", tmp_path / "two"),
        outcome.get_table("paired").drop(columns="p_holm"),
    )
    pd.testing.assert_frame_equal(compared[own.columns], own, check_dtype=False)
    assert compared[["metric", "second_run"]].to_numpy().tolist() == [
        [name, str(tmp_path / "two")] for name in ("uar", "ccc")
    ]


def test_a_score_is_rounded_once_wherever_it_is_shown(tmp_path):
    """229 of 339 are 67.552 %, which by way of 67.55 would become 67.5. Two speakers each have that score."""
    corpus = corpus_of(np.repeat(["a", "b"], 678), ["joy", "sad"] * 678, room=["x"] * 1356)
    truth, is_right = np.arange(1356) % 2, np.arange(1356) % 678 < 2 * 229
    predictions = {"never": np.eye(2)[1 - truth], "often": np.eye(2)[np.where(is_right, truth, 1 - truth)]}
    context = context_of(corpus, predictions, "report_by=room")
    shown = {
        block.name: format_latex(block) for block in blocks_of(context) if isinstance(block, ReportTable)
    }
    shown = {name: shown[name] for name in ("results", "paired", "by_room", "speakers_all")}

    for system in predictions:
        write_run(tmp_path / system, context.outcome, system)
    run = SimpleNamespace(plan=context.plan, synthetic=False, variants=[])
    show_results(Console(summary := io.StringIO()), tmp_path / "often", run)
    show_comparison(
        Console(comparison := io.StringIO()), htkwrap.compare(tmp_path / "never", tmp_path / "often")
    )
    shown |= {"words": words_of(context), "summary": summary.getvalue(), "compare": comparison.getvalue()}
    assert {name: set(re.findall(r"\b67\.\d+", text)) for name, text in shown.items()} == {
        name: {"67.6"} for name in shown
    }
    assert pd.read_csv(tmp_path / "often/results.csv")["value"][0] == pytest.approx(22900 / 339, abs=1e-9)


def test_equal_scores_are_shown_alike():
    """With classes of one size, UAR is accuracy. Here both often end in an exact half."""
    corpus = corpus_of("ab" * 40, np.repeat(list("wxyz"), 20))
    context = context_of(corpus, {f"s{seed}": guesses(corpus, 0.3, seed) for seed in range(20)})
    (table,) = (block for block in blocks_of(context) if getattr(block, "name", "") == "results")
    assert [row[1] for row in table.rows] == [row[2] for row in table.rows]


def test_holms_p_comes_from_the_exact_p():
    """A system that is better for all of eight speakers has p = 2 / 2 ** 8, and there are three pairs."""
    corpus = corpus_of(np.repeat(list("abcdefgh"), 2), "xy" * 8)
    answers = {"none": [1, 0], "half": [0, 0], "both": [0, 1]}
    paired = context_of(corpus, {name: np.eye(2)[own * 8] for name, own in answers.items()}).select_rows(
        "paired"
    )
    assert paired[["p", "p_holm"]].to_numpy().tolist() == [[2 / 256, 6 / 256]] * 3


@pytest.fixture(scope="module")
def awkward():
    corpus = corpus_of(np.repeat(AWKWARD, 10), AWKWARD * 10)
    return context_of(corpus, {f"system_with_a_long_name_{n}": guesses(corpus, 0.3, n) for n in range(3)})


@pytest.mark.filterwarnings("error:Glyph")
def test_labels_and_legends_lie_within_their_figures_and_apart(awkward):
    use_small_font(make_small_font())
    for plot in [block for block in blocks_of(awkward) if isinstance(block, Plot)][-2:]:
        with rc_context(SETTINGS):
            canvas = Canvas("footnote")
            canvas.draw(plot.draw)
            FigureCanvasAgg(canvas.figure).draw()
            texts = list(canvas.figure.texts)
            for axes in canvas.figure.axes:
                texts += [*axes.get_xticklabels(), axes.yaxis.label]
            boxes = [text.get_window_extent() for text in texts]
        assert all(canvas.figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.filterwarnings("error:Glyph")
def test_a_label_that_no_font_has_is_spelt_out_and_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("htkwrap.report.canvas._list_installed_fonts", list)
    corpus = corpus_of("aabb", [UNASSIGNED, "гнев"] * 2)
    page.write_report(tmp_path, context_of(corpus, {"one": guesses(corpus, 0.3, 0)}))
    figure = (tmp_path / "figures/confusions_one_all_test.svg").read_text("utf-8")
    assert "[U+10A00]" in figure
    assert "гнев" in figure
    assert f"No font on this computer can draw {UNASSIGNED}," in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("run", ["demo", "demo_sequence"])
def test_every_table_and_figure_of_the_page_is_a_file(run, request):
    folder = request.getfixturevalue(run)
    report = (folder / "report.html").read_text("utf-8")
    links = dict(re.findall('class="file" download="([^"]+)" href="data:[^,]+,([^"]+)"', report))
    files = [*folder.glob("tables/*"), *folder.glob("figures/*.pdf")]
    assert {name: b64decode(html.unescape(each)) for name, each in links.items()} == {
        path.name: path.read_bytes() for path in files
    }
    assert not re.search("<p>[^<]*([{}]|\\bnan\\b)", report)
    assert len(links) == report.count('<div class="scroll') + report.count("<img")
    assert not [path for path in folder.glob("figures/*.pdf") if b"/Type3" in path.read_bytes()]


def test_phone_classes_have_names(demo):
    assert "fricatives" in (demo / "figures/scores_mfb.svg").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_tables_compile_in_a_paper_and_alone(awkward, tmp_path):
    characters = [*map(chr, range(0x250)), *"\u2028\u2212\ufeff\U0001f620\udcff"]
    tables = [block for block in blocks_of(awkward) if isinstance(block, ReportTable)]
    tables.append(ReportTable("all", "a\nb", ["[", "*"], [[each * 2, each] for each in characters]))
    for number, table in enumerate(tables):
        (tmp_path / f"{number}.tex").write_text(format_latex(table), "utf-8")
    inputs = "\n\n".join(rf"\input{{{number}}}" for number in range(len(tables)))
    paper = r"\documentclass{article}\usepackage{booktabs}"
    paper += rf"\begin{{document}}{inputs}\typeout{{the end}}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper)
    for name, last_words in [("paper", "the end"), (str(len(tables) - 2), "Output written")]:
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", name]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert not log.returncode, log.stdout[-1000:]
        assert last_words in log.stdout


def test_names_constants_and_the_best_score(study):
    corpus, predictions = study
    systems = {"weak": predictions["weak"], "strong": predictions["strong"], "none": guesses(corpus, 0, 3)}
    context = context_of(corpus, systems, "names={strong: Ours, all: three moods}")
    blocks = {each.name: each for each in blocks_of(context) if isinstance(each, ReportTable | Plot)}
    assert blocks["results"].header == ["system", "UAR", "accuracy", "macro F1"]
    assert "Task: three moods;" in blocks["results"].caption
    assert [row[0] for row in blocks["results"].rows if isinstance(row[1], Best)] == ["Ours"]
    assert "strong" not in words_of(context)
    assert "confusions_strong_all_test" in blocks
    assert "confusions_none_all_test" not in blocks
    assert re.search("“none” reached [^,]*, which is not clearly better than guessing", words_of(context))


def test_a_sequence_report_has_the_score_of_the_commonest_emotion(demo_sequence):
    rows = pd.read_csv(demo_sequence / "predictions.csv")
    truths = rows.query("protocol == 'speaker_out' and system == system.iloc[0]")["truth"].str.split()
    commonest = truths.explode().mode()[0]
    score = 100 * truths.map(lambda own: commonest in own).sum() / len(truths.explode())
    assert f"commonest emotion scores {score:.1f} %" in (demo_sequence / "report.html").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("in_floats", [False, True])
def test_no_table_sticks_out_of_a_two_column_paper(study, tmp_path, in_floats):
    random = np.random.default_rng(0)
    words = [
        "happiness",
        "Whisper",
        "87.6 [84.1, 90.2]",
        Best("99.9 [98.0, 100.0]"),
        "< 0.001",
        "03a01Fa",
        "WWMM",
    ]
    tables = [block for block in blocks_of(context_of(*study)) if isinstance(block, ReportTable)]
    for width in [*range(2, 12), 30] * 2:
        cells = [[words[each] for each in row] for row in random.integers(len(words), size=(2, width))]
        tables.append(ReportTable("", "", cells[0], cells[1:]))
    inputs = ""
    for number, table in enumerate(tables):
        (tmp_path / f"{number}.tex").write_text(format_latex(table), "utf-8")
        kind, own = "table" + "*" * fit_to_page(table).spans_both, rf"\input{{{number}}}"
        inputs += (rf"\begin{{{kind}}}{own}\end{{{kind}}}" if in_floats else own) + "\n\n"
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[twocolumn]{{article}}\usepackage{{booktabs}}\begin{{document}}{inputs}\end{{document}}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert "Overfull" not in log


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_a_long_table_stays_on_its_pages_in_a_float_or_out_of_one(tmp_path, layout):
    rows = [[f"item{number}", "joy"] for number in range(500)]
    wordy = [
        [f"a/long/path/without_any/blank_in_it/{number}" * 3, "for a long reason " * 9]
        for number in range(60)
    ]
    for name, cells in (("narrow", rows), ("wide", wordy)):
        (tmp_path / f"{name}.tex").write_text(format_latex(ReportTable(name, "", ["a", "b"], cells, 2)))
    inputs = r"""\input{narrow}

\input{wide}
\begin{table}\caption{Narrow}\centering\input{narrow}\end{table}
\begin{table*}\caption{Wide}\centering\input{wide}\end{table*}"""
    preamble = rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs}}"
    if layout == "onecolumn":
        preamble += r"\usepackage[margin=1in]{geometry}"
    (tmp_path / "paper.tex").write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"Overfull.*|Float too large.*|^!.*", log, re.M) == []


def test_the_summary_names_the_most_confused_pair(study):
    corpus, predictions = study
    context = context_of(corpus, {"weak": predictions["weak"]})
    [result] = context.outcome.results.values()
    shares = pd.crosstab(result.predictions["truth"], result.predictions["predicted"], normalize="index")
    pair = max(combinations(shares, 2), key=lambda pair: shares.loc[pair] + shares.loc[pair[::-1]])
    [sentence] = [line for line in blocks_of(context)[0].sentences if "most confused" in line]
    assert set(re.search(r"pair was (\w+) and (\w+)", sentence).groups()) == set(pair)


def test_the_references_scores_are_drawn_although_it_has_no_test_part(tmp_path):
    reference = shutil.copytree(
        htkwrap.load("timit", "demo_reference").to_frame()["path"].map(Path)[0].parents[2], tmp_path / "r"
    )
    settings = {
        "reference.path": reference,
        "features.mfcc": None,
        "tasks.binary": None,
        "protocols.paper": None,
    }
    htkwrap.run("demo", settings=settings, out=tmp_path / "run", engine="builtin", jobs=1)
    assert "reference" in (tmp_path / "run/figures/scores_mfb.svg").read_text("utf-8")
    assert "its scores are of training speech" in (tmp_path / "run/report.html").read_text("utf-8")

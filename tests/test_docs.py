"""The manual is true: its commands and snippets run, its recipes load, and its links lead somewhere.

What needs real corpora or a pretrained encoder is only checked here.
"""

import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import key_tables
import library_reference
import numpy as np
import pandas as pd
import pytest
import recording
import soundfile
import stand_in
import trees
import typer
import yaml

from htkwrap import htk
from htkwrap.cli.commands import app
from htkwrap.data.synthetic import write_demo_emotions
from htkwrap.recipes.loading import load_recipe
from htkwrap.runs.study import list_extras

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "models/general/README.md",
    *sorted(DOCS.glob("*.md")),
]
ON_REAL_CORPORA = [DOCS / "results.md", DOCS / "speed.md"]
INTERVIEWS, CHECKING = DOCS / "interviews.md", DOCS / "checking.md"
MAKEFILE = (ROOT / "Makefile").read_text("utf-8")
CLI = typer.main.get_command(app)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(page, *programs):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines())
    words = filter(None, (shlex.split(line, comments=True) for line in lines))
    return [each for each in words if not programs or each[0] in programs]


@pytest.fixture
def tutorial_folder(tmp_path, monkeypatch):
    """With synthetic speech in place of the reader's own, and of the TIMIT sample."""
    write_demo_emotions(tmp_path / "recordings")
    shutil.copytree(tmp_path / "recordings/f1", tmp_path / "new_audio")
    trees.timit(tmp_path / "data/timit_sample")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HTKWRAP_DATA")
    monkeypatch.delenv("HTK_BIN", raising=False)
    monkeypatch.setenv("PATH", "")  # without HTK
    return tmp_path


def test_the_keys_are_the_schemas():
    assert key_tables.PAGE.read_text("utf-8") == key_tables.page(), "run python tests/key_tables.py"


def test_the_reference_is_the_librarys():
    assert library_reference.PAGE.read_text("utf-8") == library_reference.page(), (
        "run python tests/library_reference.py"
    )


@each_page
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_page_recipe_and_public_name_is_mentioned():
    for page, names in [
        (ROOT / "README.md", [f"docs/{page.name}" for page in DOCS.glob("*.md")]),
        (DOCS / "recipes.md", [f"`{recipe.stem}`" for recipe in ROOT.glob("recipes/*.yaml")]),
    ]:
        assert [name for name in names if name not in page.read_text("utf-8")] == []


@each_page
def test_commands_are_well_formed(page):
    for program, *arguments in commands(page):
        if program == "make":
            for word in arguments:
                name, is_variable, _ = word.partition("=")
                assert re.search(rf"\$\((value )?{name}\)" if is_variable else f"\n{name}:", MAKEFILE)
            for name in re.findall(r"recipe=(\w+)", " ".join(arguments)):
                load_recipe(name, [])
        elif program == "htkwrap":
            CLI.commands[arguments[0]].make_context(arguments[0], arguments[1:])
        elif program == "python":
            assert (ROOT / arguments[0]).is_file()
        else:
            assert program in ("pip", "HCopy", "HVite")


def test_the_commands_run(tutorial_folder):
    """The other pages go on from the tutorial's run."""
    tutorial = DOCS / "tutorial.md"
    for page in [
        tutorial,
        *(page for page in PAGES if page not in (tutorial, INTERVIEWS, CHECKING, *ON_REAL_CORPORA)),
    ]:
        for _, *arguments in commands(page, "htkwrap"):
            assert not CLI.main(arguments, standalone_mode=False), arguments
    assert yaml.safe_load(Path("study.yaml").read_text()) == yaml.safe_load(blocks(tutorial, "yaml")[0])
    assert all(map(Path.exists, map(Path, ["runs/study/report.html", "predictions.csv", "timeline.html"])))


def test_from_an_interview_to_a_table(shared, tmp_path, monkeypatch):
    """With the shipped model, on two of EmoTale's speakers. The corpus's labels stand in for a listener's."""
    if not (find_spec("torch") and find_spec("onnxruntime")):
        pytest.skip("needs the extras `encoder` and `speakers`")
    monkeypatch.chdir(tmp_path)
    for folder in ("interviews", "turns"):
        Path(folder).mkdir()
    Path("models").symlink_to(ROOT / "models")
    files = [
        file
        for name in ("001", "004")
        for file in sorted((shared / "corpora/emotale").rglob(f"EN_{name}_[AN]_[12].*"))
    ]
    waves, lines, start = [soundfile.read(file)[0] for file in files], [], 0
    for file, wave in zip(files, waves, strict=True):
        lines.append(
            f"SPEAKER talk 1 {start / 16000} {len(wave) / 16000} <NA> <NA> P{file.name[3:6]} <NA> <NA>\n"
        )
        start += len(wave)
    soundfile.write("interviews/talk.wav", np.concatenate(waves), 16000)
    Path("turns/talk.rttm").write_text("".join(lines))
    for _, *arguments in commands(INTERVIEWS, "htkwrap"):
        assert not CLI.main(arguments, standalone_mode=False), arguments
    assert pd.read_csv("people.csv")["speaker"].tolist() == ["P001", "P004"]
    rows = pd.read_csv("stretches.csv").query("task == 'five'")[["file", "start", "end", "speaker"]]
    spoken = np.searchsorted(np.cumsum(list(map(len, waves))) / 16000, (rows["start"] + rows["end"]) / 2)
    emotions = ["anger" if "_A_" in files[number].name else "neutral" for number in spoken]
    rows.rename(columns={"file": "path"}).assign(emotion=emotions, drawn=True).to_csv(
        "checks.csv", index=False
    )
    for _, *arguments in commands(CHECKING, "htkwrap"):
        assert not CLI.main(arguments, standalone_mode=False), arguments
    assert pd.read_csv("agreement.csv")["measure"].tolist()[:2] == ["agreement", "kappa"]
    assert set(pd.read_csv("runs/mine/results.csv")["system"]) == {"ready", "adapted"}


def test_the_librarys_snippets_run(tutorial_folder):
    names = {}
    for snippet in blocks(DOCS / "library.md", "python"):
        exec(snippet, names)
    assert names["second"].scores.loc["uar", "low"] > 25


def test_plain_htk_takes_the_demos_model(demo, tmp_path):
    """On the stand-in. htk/test_plain_htk.py gives such commands to real HTK."""
    folder = shutil.copytree(demo / "model", tmp_path / "model")
    shutil.copy(recording.FOLDER / "wav/u13.wav", folder / "call.wav")
    (folder / "code.scp").write_text("call.wav call.fea\n")
    (folder / "test.scp").write_text("call.fea\n")
    for command in commands(DOCS / "engines.md", "HCopy", "HVite"):
        status, output = stand_in.start(command, folder)
        assert status == 0, output
    assert htk.read_mlf(folder / "rec.mlf")["call"]


@each_page
def test_the_recipes_load(page, tmp_path):
    """A fragment is laid over a shipped recipe."""
    for text in blocks(page, "yaml"):
        keys = yaml.safe_load(text)
        is_sequence = "splicing" in keys or "timeline" in keys.get("corpus", {})
        parent = "paper" if page.stem == "walkthrough" else "best_sequence" if is_sequence else "busso_emodb"
        (tmp_path / "recipe.yaml").write_text(text if "extends" in keys else f"extends: {parent}\n{text}")
        assert load_recipe(tmp_path / "recipe.yaml", []).recipe.protocols


def test_the_walkthrough_quotes_the_shipped_recipe():
    quoted = yaml.safe_load("".join(blocks(DOCS / "walkthrough.md", "yaml")[:-1]))
    shipped = yaml.safe_load((ROOT / "recipes/paper.yaml").read_text("utf-8"))
    assert quoted == {
        key: value for key, value in shipped.items() if key not in ("title", "experiment", "names")
    }


def test_the_commands_for_real_corpora_pass_their_checks(shared):
    """Their scores are tested in methods/test_real_speech.py. An encoder would have to be downloaded."""
    lines = [each[1:] for page in ON_REAL_CORPORA for each in commands(page, "htkwrap")]
    runs = [arguments for name, *arguments in lines if name == "run"]
    assert runs
    for arguments in runs:
        settings = CLI.commands["run"].make_context("run", list(arguments)).params["settings"]
        if not list_extras(load_recipe(arguments[0], settings or [])):
            check = ["check", *arguments, "--data", str(shared / "corpora")]
            assert not CLI.main(check, standalone_mode=False), arguments

"""The pages, in real browsers."""

import shutil
from urllib.parse import unquote, urlparse

import numpy as np
import pandas as pd
import pytest
import soundfile
from browser import chromium, firefox
from made_up import call_table, context_of, corpus_of, tone

import htkwrap
from htkwrap.cli.commands import app
from htkwrap.report.exporting import export
from htkwrap.report.page import write_report

AWKWARD = '</script><b>"怒" & \' ]]>'
AUDIO, NOW = "document.querySelector('audio')", "document.querySelector('.now').textContent"


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("browser") / "profile") as browser:
        yield browser


def interview(path, seconds):
    """Ann and Ben take turns of a second. Her first is unfamiliar, and his first doubtful."""
    turns = pd.DataFrame({"start": np.arange(seconds, dtype=float)})
    turns = turns.assign(
        end=turns["start"] + 1,
        speaker=np.resize(["Ann", "Ben"], seconds),
        text=[f"word {n} {AWKWARD}" for n in range(seconds)],
    )
    turns = turns.assign(file=str(tone(path, seconds, 1)), system="best", familiar=turns["start"] != 0)
    classes = turns.assign(
        task="five", predicted="fear", probability=np.where(turns["start"] == 1, 0.3, 0.9), p_anger=0.0
    )
    numbers = [
        turns.assign(task=task, predicted=value, value=value)
        for task, value in (("arousal", 0.25), ("valence", -0.5))
    ]
    return pd.concat([classes, *numbers])


@pytest.fixture
def short(browser, tmp_path):
    export(interview(tmp_path / "talk.wav", 4), "html", tmp_path / "talk.html")
    browser.open(tmp_path / "talk.html")
    return browser


def test_a_click_plays_just_its_stretch_and_its_side(browser, tmp_path):
    export(
        call_table(tone(tmp_path / "audio/call #1 100%.wav"), AWKWARD), "html", tmp_path / "pages/call.html"
    )
    assert b"base64" not in (tmp_path / "pages/call.html").read_bytes()
    # The page finds audio that was moved together with it.
    (moved := tmp_path / "moved").mkdir()
    for folder in ("audio", "pages"):
        (tmp_path / folder).rename(moved / folder)
    browser.open(moved / "pages/call.html")
    call = soundfile.read(moved / "audio/call #1 100%.wav")[0]
    for channel, first, last in ((2, 0.5, 2.25), (1, 2.0, 2.5)):
        browser.click(f"[data-start='{first}']")
        start, end = browser.played()
        assert first <= start <= last <= end + 0.01 < 4
        heard = soundfile.read(unquote(urlparse(browser.value(f"{AUDIO}.currentSrc")).path))[0]
        assert heard == pytest.approx(call[:, channel - 1], abs=1e-4)
    assert AWKWARD in browser.value(NOW)
    assert browser.value("!document.querySelector('.warning:not([hidden]), b')")

    shutil.rmtree(moved / "pages/call_sides")
    browser.open(moved / "pages/call.html")
    browser.click("[data-start='2.0']")
    browser.wait_for("!document.querySelector('.mixed').hidden")
    shutil.rmtree(moved / "audio")
    browser.open(moved / "pages/call.html")
    browser.wait_for("!document.querySelector('.unplayable').hidden")


def test_the_readout_follows_and_a_pause_forgets_the_stretch(short):
    short.click("[data-start='0.0']")
    short.wait_for("'began' in window")
    short.value(f"{AUDIO}.pause()")
    short.wait_for("!document.querySelector('.playing')")
    short.value(f"{AUDIO}.currentTime = 0.5, {AUDIO}.play(), 0")
    short.wait_for(f"{NOW}.includes('word 2')")
    short.value(f"{AUDIO}.pause(), {AUDIO}.currentTime = 1.5")
    short.wait_for(f"{NOW}.includes('word 1')")
    assert short.value(NOW) == f"Ben: fear, probability 0.30 · arousal 0.25 · valence -0.50word 1 {AWKWARD}"


def test_doubt_shows_and_the_rows_have_plain_names(short):
    styles = (f"getComputedStyle(document.querySelector(`[data-start='{n}.0']`))" for n in range(4))
    looks = {short.value(f"{style}.backgroundColor + {style}.backgroundImage") for style in styles}
    assert len(looks) == 3
    assert short.value("document.querySelector('.name').textContent") == "Ann emotion"


def test_the_ruler_the_zoom_and_the_keys(browser, tmp_path):
    export(
        pd.concat([interview(tmp_path / "long.wav", 200), interview(tmp_path / "other.wav", 2)]),
        "html",
        tmp_path / "all.html",
    )
    browser.open(tmp_path / "all.html")
    assert (
        browser.value("[...document.links].filter((each) => document.querySelector(each.hash)).length") == 2
    )
    browser.wait_for(f"{AUDIO}.readyState")
    browser.click(".ruler", across=0.9025)
    browser.wait_for(f"Math.abs({AUDIO}.currentTime - 180) < 1 && !{AUDIO}.seeking")

    left = "document.querySelector('.cursor').getBoundingClientRect().left"
    before = browser.value(left)
    browser.click(".zoom", across=0.98)
    assert (
        browser.value(
            "document.querySelector('.lanes').offsetWidth / document.querySelector('.view').clientWidth"
        )
        > 8
    )
    assert browser.value(left) == pytest.approx(before, abs=3)

    browser.press("Tab")
    browser.press("Home")
    for key, time in (("ArrowRight", 2), ("PageDown", 62), *[("ArrowDown", 62)] * 2, ("ArrowDown", 61)):
        browser.press(key)
        browser.wait_for(f"document.activeElement.dataset.start == {time} && {NOW}.includes('word {time} ')")
    browser.press("Enter")
    assert browser.played() == pytest.approx([61, 62], abs=0.9)
    browser.press("Tab")
    assert browser.value("document.activeElement.matches('.search')")

    # The view follows the playback.
    browser.value(f"{AUDIO}.currentTime = 150, {AUDIO}.play(), 0")
    browser.wait_for(f"{AUDIO}.currentTime > 150.1 && {left} > 0 && {left} < innerWidth")


def test_a_click_on_the_ruler_just_after_a_boundary_and_then_a_key(short):
    short.wait_for(f"{AUDIO}.readyState")
    short.click(".ruler", across=1.05 / 4)
    short.wait_for(f"{NOW}.includes('word 1')")
    short.press("ArrowRight")
    short.wait_for(f"{NOW}.includes('word 3')")


def test_the_keys_change_the_side_and_quick_changes_raise_no_alarm(browser, tmp_path):
    export(call_table(tone(tmp_path / "call.wav")), "html", tmp_path / "call.html")
    browser.open(tmp_path / "call.html")
    browser.click("[data-start='0.25']")
    browser.played()
    for _ in range(3):
        browser.press("ArrowDown")
    browser.wait_for(f"{AUDIO}.currentSrc.endsWith('.2.flac')")
    browser.value(
        "[...'0123456789'].map((n) => document.querySelector(`[data-start='${n % 2 ? '2.0' : "
        "'0.5'}']`).click())"
    )
    browser.wait_for(f"{AUDIO}.currentSrc.endsWith('.1.flac') && {AUDIO}.paused && {AUDIO}.currentTime > 2.4")
    assert browser.value("!document.querySelector('.warning:not([hidden])')")


def test_the_list_is_searched_and_leads_to_what_is_not_neutral(browser, tmp_path):
    rows = interview(tmp_path / "talk.wav", 6).query("task == 'five'")
    rows = rows.assign(
        predicted=["neutral", "fear", "neutral", "neutral", "anger", "neutral"],
        text_guessed=rows["start"] == 2,
    )
    export(rows, "html", tmp_path / "talk.html")
    browser.open(tmp_path / "talk.html")
    for start in (1, 4, 1):
        browser.click(".next")
        assert browser.played() == pytest.approx([start, start + 1], abs=0.9)
    assert browser.value("document.querySelector('.stretches q.guessed').textContent").startswith("word 2")
    browser.value(
        "Object.assign(document.querySelector('.search'), {value: 'WORD 3'}).dispatchEvent(new "
        "Event('input'))"
    )
    assert browser.value(
        "[...document.querySelectorAll('[data-lot]:not([hidden]) .voice')].map((each) => each.textContent)"
    ) == ["Ben"]


def test_on_a_phone_the_rulers_labels_stand_apart(tmp_path):
    export(interview(tmp_path / "talk.wav", 200), "html", tmp_path / "talk.html")
    with chromium(tmp_path / "profile") as browser:
        browser.call(
            "Emulation.setDeviceMetricsOverride", width=375, height=700, deviceScaleFactor=1, mobile=False
        )
        browser.open(tmp_path / "talk.html")
        edges = browser.value(
            "[...document.querySelectorAll('.ruler span')].map((each) => "
            "each.getBoundingClientRect()).flatMap((box) => [box.left, box.right])"
        )
        assert len(edges) >= 4 and edges == sorted(edges)
        assert browser.value("document.documentElement.scrollWidth") <= 375


def test_the_whole_round_of_checking(browser, demo, tmp_path):
    """Two coders check a sample of synthetic speech, and their files give the figures."""
    data, audio, page = (
        htkwrap.load("csv", "demo_emotions"),
        tmp_path / 'talk, "1".wav',
        tmp_path / "talk.html",
    )
    soundfile.write(
        audio, np.concatenate([np.pad(data.waveform(item), (0, 16000)) for item in range(0, 40, 5)]), 16000
    )

    def predict(*options):
        arguments = [
            "predict",
            demo,
            audio,
            "--scan",
            "--format",
            "html",
            "--out",
            page,
            "--jobs",
            1,
            *options,
        ]
        app(list(map(str, arguments)), standalone_mode=False)
        browser.open(page)

    def enter(selector, text):
        browser.value(
            f"Object.assign(document.querySelector('{selector}'), {{value: '{text}'}}).dispatchEvent(new "
            "Event('input'))"
        )

    def save(file):
        browser.value(
            "URL.createObjectURL = (blob) => (blob.text().then((text) => (window.saved = text)), '#'), "
            "HTMLAnchorElement.prototype.click = () => {}, delete window.saved"
        )
        browser.click(".save")
        browser.wait_for("'saved' in window")
        file.write_text(browser.value("saved"), "utf-8")
        return pd.read_csv(file)

    predict()
    assert "all voices" in browser.value("document.querySelector('.people').textContent")
    browser.click(".sample")
    assert browser.value("document.activeElement.matches('.coder') && !document.querySelector('dialog').open")
    enter(".coder", "Ann")
    enter(".size", 4)
    browser.click(".sample")
    browser.wait_for("'began' in window")
    assert "probability" not in browser.value("document.querySelector('dialog').textContent")
    for key in ("2", "Backspace", "1", "1", "Escape"):
        browser.press(key)
    browser.open(page)
    browser.click(".sample")
    assert "Stretch 3 of 4" in browser.value("document.querySelector('#question').textContent")
    for key in "20":
        browser.press(key)
    browser.wait_for("!document.querySelector('dialog').open")
    assert browser.value("document.querySelectorAll('.correct[hidden]').length") == 4
    browser.click("[data-lot]:has(.mine:empty) .correct")
    browser.press("2")
    first = save(tmp_path / "ann.csv")
    assert list(first)[:6] == ["path", "start", "end", "speaker", "emotion", "drawn"]
    assert first["drawn"].sum() == 4 and len(first) == 5 and set(first["path"]) == {str(audio)}
    assert (first["emotion"] == "other").sum() == 1
    assert sorted(first["draw"].dropna()) == [1, 2, 3, 4]

    enter(".coder", "Ben")
    browser.click(".sample")
    for key in "1121":
        browser.press(key)
    assert save(tmp_path / "ben.csv")["start"].tolist() == first.query("drawn")["start"].tolist()

    audio = audio.rename(tmp_path / "renamed.wav")
    predict(
        "--checked",
        tmp_path / "ann.csv",
        "--checked",
        tmp_path / "ben.csv",
        "--agreement",
        tmp_path / "agreement.csv",
    )
    kappa = pd.read_csv(tmp_path / "agreement.csv", index_col="measure").loc["kappa_between_coders", "value"]
    sentence = browser.value("document.querySelector('.paper').textContent")
    assert "random sample of 4 of the" in sentence and f"two listeners was {kappa:.2f}" in sentence
    assert browser.value("document.querySelector('.stretches').textContent").count("checked (the model") == 5
    audio = audio.rename(tmp_path / 'talk, "1".wav')
    predict("--checked", tmp_path / "ann.csv")
    assert "4 of 4" in browser.value("document.querySelector('.progress').textContent")


def test_the_report_plays_its_errors(browser, tmp_path):
    corpus = corpus_of("aabb", "xyxy", tone(tmp_path / "audio/call #1 100%.wav"))
    (tmp_path / "cached").mkdir()
    write_report(tmp_path / "cached", context_of(corpus, {"best": np.eye(2)[[0, 1, 1, 1]]}))
    browser.open(shutil.copyfile(tmp_path / "cached/report.html", tmp_path / "report.html"))
    assert browser.value("[...document.images].every((image) => image.naturalWidth > 0)")
    browser.click("[data-start]")
    start, end = browser.played()
    assert 1.0 <= start <= 1.5 <= end + 0.01 < 3.5
    shutil.rmtree(tmp_path / "audio")
    browser.open(tmp_path / "report.html")
    browser.click("[data-start]")
    browser.wait_for("!document.querySelector('.unplayable').hidden")


def test_an_emotion_has_one_colour_whatever_else_is_on_the_page(tmp_path):
    rows, colours = (
        interview(tmp_path / "talk.wav", 4).query("task == 'five'").assign(p_fear=0, p_pride=0, p_awe=0),
        set(),
    )
    for labels in (["fear", "pride"] * 2, ["awe", "fear", "anger", "pride"]):
        export(rows.assign(predicted=labels), "html", tmp_path / "talk.html")
        page = (tmp_path / "talk.html").read_text("utf-8")
        colours.add(tuple(page.partition(f'"><span>{label}<')[0][-7:] for label in ("fear", "pride")))
    assert len(colours) == 1


def test_the_printed_report_hides_nothing_and_a_phone_shows_both_labels_of_an_error(demo_sequence, tmp_path):
    beyond = (
        "[...document.querySelectorAll('{}')].filter((cell) => cell.getBoundingClientRect().right > "
        "innerWidth)"
    )
    with chromium(tmp_path / "profile") as browser:
        browser.call(
            "Emulation.setDeviceMetricsOverride", width=375, height=700, deviceScaleFactor=1, mobile=False
        )
        browser.open(demo_sequence / "report.html")
        assert browser.value("document.querySelectorAll('.errors td').length") > 0
        assert browser.value(beyond.format(".errors td:nth-child(-n+3)") + ".length") == 0

        # The width of A4 within its margins.
        browser.call(
            "Emulation.setDeviceMetricsOverride", width=680, height=1000, deviceScaleFactor=1, mobile=False
        )
        browser.call("Emulation.setEmulatedMedia", media="print")
        browser.value("dispatchEvent(new Event('beforeprint'))")
        assert browser.value(beyond.format("td, th, img") + ".length") == 0
        figures = browser.value(
            "[...document.querySelectorAll('figure')].map((each) => each.checkVisibility())"
        )
        assert browser.value("document.querySelectorAll('details figure').length") > 0
        assert all(figures)

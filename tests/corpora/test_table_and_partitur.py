import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from htkwrap.core.errors import InputError
from htkwrap.formats.label_files import read_partitur
from htkwrap.formats.table import parse_number, read_table

LINE = st.text(st.characters(codec="utf-8", exclude_characters="\r\n") | st.sampled_from(',;\t"'), max_size=8)
CELL = LINE.map(str.strip)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("formats") / "file"


@given(st.lists(st.tuples(CELL, CELL, st.integers().map(str)), max_size=5), st.sampled_from(",;\t"))
def test_a_table_round_trips(file, rows, delimiter):
    with file.open("w", newline="", encoding="utf-8-sig") as stream:
        csv.writer(stream, delimiter=delimiter).writerows([["Title"], [], ["A", "b ", "c"], *rows])
    expected = [(line, dict(zip("abc", row, strict=True))) for line, row in enumerate(rows, 4)]
    assert [(row.line, row.cells) for row in read_table(file, ["a", "b"])] == expected


@given(st.text(',;\t"\n\r\0 ab1', max_size=40))
def test_any_text_is_a_table_or_an_input_error(file, text):
    file.write_text("a,b\n" + text)
    try:
        assert all(row.cells.keys() == {"a", "b"} for row in read_table(file, ["a", "b"]))
    except InputError as error:
        assert str(error).startswith(str(file))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n1,"open\n2,x\n', ":2: a quotation mark"),
        ("a,b,A\n1,2,3\n", "two columns are headed 'a'"),
        ("\n\n", "empty"),
    ],
)
def test_tables_that_cannot_be_trusted(file, text, expected):
    file.write_text(text)
    with pytest.raises(InputError, match=expected):
        read_table(file, ["a"])


def test_the_table_settles_its_decimal_mark(file):
    file.write_text("Features\nid;x\na;0,5\nb;1,234\nc;1.234\n")
    first, second, third = read_table(file, [])
    assert (first.number("x"), second.number("x")) == (0.5, 1.234)
    with pytest.raises(ValueError, match="ambiguous"):
        third.number("x")


def test_numbers():
    texts = ["0,125", "1.234", "-1,5E2", "1.234,5", "1,234.5", "1\xa0234,5", "\N{MINUS SIGN}.5"]
    assert list(map(parse_number, texts)) == [0.125, 1.234, -150, 1234.5, 1234.5, 1234.5, -0.5]


@pytest.mark.parametrize("text", ["", "nan", "inf", "1e999", "1,234", "1_0", "1,2,3", "0:01"])
def test_not_numbers(text):
    with pytest.raises(ValueError, match=r"ambiguous|not a finite number"):
        parse_number(text)


SAMPLES = st.integers(0, 10**9)


@given(st.lists(st.tuples(SAMPLES, SAMPLES, st.lists(st.integers(0, 999)), CELL)), st.sampled_from(" \t"))
def test_partitur_round_trips(file, turns, blank):
    lines = [
        blank.join(["TRN:", str(begin), str(count), ",".join(map(str, words)) or "-1", label])
        for begin, count, words, label in turns
    ]
    file.write_text("\n".join(["SAM: 8000", "LBD:", "GES: any thing", *lines]), "utf-8")
    assert read_partitur(file).get("TRN", []) == [
        (line, begin / 8000, (begin + count + 1) / 8000, tuple(words), label)
        for line, (begin, count, words, label) in enumerate(turns, 4)
    ]


@given(
    st.lists(st.sampled_from(["\nTRN:", "\nUSH:", "\nORT:", " 1", " -1", ",2", ";3", " x", "²", "9" * 20]))
)
def test_any_text_is_a_partitur_or_an_input_error(file, pieces):
    file.write_text("SAM: 16000\nLBD:" + "".join(pieces), "utf-8")
    try:
        assert sum(map(len, read_partitur(file).values())) == "".join(pieces).count("\n")
    except InputError as error:
        assert str(error).startswith(f"{file}:")


@pytest.mark.parametrize(("text", "expected"), [("SAM: 16000\n", "LBD"), ("SAM: 0\nLBD:\n", "sample rate")])
def test_partitur_needs_its_header(file, text, expected):
    file.write_text(text)
    with pytest.raises(InputError, match=expected):
        read_partitur(file)

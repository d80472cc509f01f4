"""Text as people save it: each file is read as the clean one is, or refused with its cause."""

import bz2
import gzip
import lzma
import os
import re
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from codas_gpu.cli.tables import Features, InputError, Options, Stream
from codas_gpu.model.input import MOST_FEATURES
from tests.cli.tables.files import NAMES, X, beside, carried, changed, inserted, read, refusal, text

NAMED = {
    "clean": text(),
    "semicolons": text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "bars": text(delimiter="|"),
    "spaces": text(delimiter=" "),
    "aligned": text([[f"{value:12}" for value in row] for row in X], " "),
    "space after commas": text(delimiter=", "),
    "decimal comma": text(delimiter=";").replace(".", ","),
    "decimal comma and tabs": text(delimiter="\t").replace(".", ","),
    "decimal comma and spaces": text(delimiter=" ").replace(".", ","),
    "decimal comma in quotes": text([[f'"{v}"'.replace(".", ",") for v in row] for row in X]),
    "byte-order mark": "\ufeff" + text(),
    "Windows line ends": text(end="\r\n"),
    "old Mac line ends": text(end="\r"),
    "no last line end": text()[:-1],
    "gzip": gzip.compress(text().encode()),
    "title": "Survey 2024\n\n" + text(),
    "padded title": "Survey,,\n,,\n" + text(),
    "title with a comma": "Survey, north\n" + text(),
    "title with commas": "Survey, north, spring\n" + text(),
    "names after a #": "#" + text(),
    "title as wide as the table, set apart": "Survey, north, spring\n\n" + text(),
    "title above spaces": "The survey of 2024\n" + text(delimiter=" "),
    "comments": '# made by "us, 2024\n#1,2\n' + text(),
    "many comments": "# remark\n" * 2000 + text(),
    "settings above": "rows,40,\nrate,0.5,Hz\n\n" + text(),
    "Excel's hint": "sep=;\n" + text(delimiter=";"),
    "comment among rows": inserted("# pause", 30),
    "blank row": inserted("", 30) + "\n\n",
    "spaces-only row": inserted("   ", 30),
    "separators-only rows": inserted(",,", 1) + ",,\n,\n , ,,\n",
    "delimiter after each row": text(end=",\n"),
    "delimiter after the data alone": "x,y,z\n" + text(header=None, end=",\n"),
    "all in quotes": text([[f'"{value}"' for value in row] for row in X]),
    "text and dates": beside("Zoë {}", "2024-01-{:02}", "{:02}.01.2024", "10.0.0.{}", "1 2 3 4 {}"),
    "lines within quotes": beside('"a, ""b""\n{},2,3\r\nc"'),
    "stray quotes": beside('a {}" disk'),
    "a name like a number": beside("book {}").replace("book 1,", "1984,"),
    "an empty column": beside(""),
    "an id column": beside("{}").replace("c0", "user_id"),
    "a date as a number": beside("4529{}").replace("c0", "Start date"),
    "a code fence": "```csv\n" + text() + "```\n",
    "pandas' index": pd.DataFrame(X, columns=NAMES).to_csv(),
    "a title with a quote": 'The 5" disks, 2024\n' + text(),
    "a title of two lines": '"Survey\nnorth",,\n' + text(),
    "a name like ORC": beside("a").replace("c0", "ORCID"),
    **{codec: pa.compress(text().encode(), codec, asbytes=True) for codec in ("zstd", "lz4")},
    "bz2": bz2.compress(text().encode()),
    "gzip in two members": gzip.compress(text()[:500].encode())
    + gzip.compress(text()[500:].encode()),
}


@pytest.mark.parametrize("case", NAMED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, blocks, case):
    path = save(NAMED[case])
    assert np.array_equal(read(path), X)
    assert Stream([path], Options()).features.names == tuple(NAMES)


@pytest.mark.parametrize("delimiter", "\t;| ")
@pytest.mark.parametrize("width", [2, 3])
@pytest.mark.parametrize("size", [1, 20, 1e-9])
def test_decimal_commas_without_a_header_are_not_delimiters(save, delimiter, width, size):
    rows = (X[:, :width] * size).round(2 if size >= 1 else 12)
    content = text(rows.tolist(), delimiter, header=None).replace(".", ",")
    assert np.array_equal(read(save(content)), rows)


@pytest.mark.parametrize("case", NAMED)
def test_a_pipe_reads_as_the_file_does(tmp_path, case):
    os.mkfifo(path := tmp_path / "pipe")
    content = NAMED[case] if isinstance(NAMED[case], bytes) else NAMED[case].encode()
    threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
    assert np.array_equal(read(str(path)), X)


@pytest.mark.parametrize(
    "content",
    [
        text(header=None),
        "\ufeff" + text(header=None, end="\r\n"),
        "Survey\n" + text(header=None, delimiter=" "),
        "Survey,,\n" + text(header=None),
        "# " + text(delimiter=" "),
        text(header=None, delimiter=";").replace(".", ","),
        text([["a", *row] for row in X.tolist()], header=None),
        pd.DataFrame(X).to_csv(index=False),
        pd.DataFrame(X).to_csv(),
        text([["1 Jan 2024 10 30 59", *row] for row in X.tolist()], header=None),
        text([["1 Jan 2024", *row] for row in X.tolist()], "\t", header=None),
        "// made today\n" + "".join(f"{row}\n" for row in X.tolist()),
    ],
    ids=range(12),
)
def test_no_row_is_lost_or_gained_without_names(save, content):
    assert np.array_equal(read(save(content)), X)


def test_one_column_and_one_row(save):
    assert np.array_equal(read(save(text(X[:, :1].tolist(), header=["x"]))), X[:, :1])
    assert read(save("1,2,3")).tolist() == [[1, 2, 3]]


def test_text_and_dates_are_carried_as_they_were_written(save, blocks):
    columns = carried(save(beside("{:03}x", '"a,""b""\n"', "2024-01-{:02}")))
    assert columns["c0"] == [f"{at:03}x" for at in range(1, 41)]
    assert columns["c1"] == ['a,"b"\n'] * 40
    assert columns["c2"][-1] == "2024-01-40"


BAD_CELLS = {
    "": "the cell is empty",
    "n/a": "'n/a' is not a number",
    "#DIV/0!": "'#DIV/0!' is not a number",
    "about 5": "'about 5' is not a number",
    "NaN": "'nan' is not a number",
    "1e200": "beyond the limit",
    '"1,234.5"': "thousands separators",
    '"1,234"': "can be read two ways",
    "12%": "not a plain number",
}


@pytest.mark.parametrize("cell", BAD_CELLS)
@pytest.mark.parametrize("row", [0, 39])
def test_a_bad_cell_is_named_wherever_it_is(save, blocks, cell, row):
    path = save(inserted("", 1, "Title\n" + text(changed(row, 1, cell))))
    assert f"{path}, row {row + 4}, column 'y': " in refusal(path)
    assert BAD_CELLS[cell] in refusal(path)
    assert np.array_equal(read(path, skip_invalid=True), np.delete(X, row, axis=0))


REFUSED = {
    "units": (
        inserted("m,m,kg", 1),
        "row 2, column 'x': 'm' is not a number",
    ),
    "odd units": (inserted("ells,ells,stone", 1), "row 2, column 'x': 'ells'"),
    "units and spaces": (inserted("[m] [m] [s]", 1, text(delimiter=" ")), "row 2, column 'x'"),
    "short row": (
        inserted("1,2", 30),
        "row 31: the row is short: it has 2 of 3 cells, and none fo",
    ),
    "a bad only number after a blank row": (
        "who,x\n\nAl,oops\nBo,1\n",
        "row 3, column 'x': 'oops'",
    ),
    "no number in the first row": ("Al,n/a\nBo,1\nCy,2\n", "row 1"),
    "short first row": ("1.5,2\n" + text(header=None), "row 1: the row is short"),
    "bad first cell": (text(changed(0, 0, "n/a"), header=None), "row 1, column '1': 'n/a'"),
    "bad first word": (text(changed(0, 0, "oops"), header=None), "row 1, column '1': 'oops'"),
    "long row": (inserted("1,2,3,4", 30), "row 31: the row is too long"),
    "decimal commas between commas": (text().replace(".", ","), "row 1 can be read two ways"),
    "thousands or decimals": ("x;y\n1,234;5\n17;2,500\n", "row 2, column 'x': '1,234' can be read"),
    "points among semicolons": ("x;y\n1.234;5\n17;2.500\n", "'1.234' can be read two ways"),
    "a point among commas": ("x;y\n1,5;2\n1.234;3\n", "row 3, column 'x': '1.234' can be read two"),
    "a whole column with thousands": ('x,y\n1,"1,234.5"\n2,"2,000.0"\n', "row 2, column 'y'"),
    "years as names": ("land,2019,2020\na,5,7\nb,6,1\nc,9,3\n", "row 1 can be read two ways"),
    "positions as names": (
        pd.DataFrame(np.arange(600).reshape(-1, 5) % 7).to_csv(index=False),
        "row 1 can be read two ways",
    ),
    "trailing minus signs": ("x,y\n1.5,2.5-\n2.5,3.5-\n", "row 2, column 'y'"),
    "xz": (lzma.compress(text().encode()), "compressed with xz"),
    "compressed .npy": (gzip.compress(b"\x93NUMPY\x01\x00"), "neither piped nor compressed"),
    "cut Feather": (b"ARROW1\0\0\xff", "damaged Feather"),
    "open quote": (
        beside("a{}").replace("a30", '"a').replace("a33", '"b'),
        "row 31: a cell begins",
    ),
    "empty": ("", "has no rows"),
    "header alone": ("x,y\n\n", "has no rows"),
    "no numbers": ("a,b\nc,d\ne,f\n", "has no numeric column"),
    "numbers within text": ("who,where\nAl,flat 1 a\nBo,flat 2 b\n", "has no numeric column"),
    "ids alone": ("id,b\n1,d\n2,f\n", "has no numeric column to use. It has: id (an identifier)"),
    "not UTF-8": (beside("e{}").replace("e30", "é").encode("cp1252"), "row 31: this is not UTF-8"),
    "UTF-16": (text().encode("utf-16"), "--encoding utf-16"),
    "cut gzip": (gzip.compress(text().encode())[:-30], "damaged gzip"),
    "workbook": (b"PK\x03\x04\x14\x00", "Save the table as .csv"),
    "JSON array": ('[\n {"x": 1}\n]', "Save it as JSON Lines"),
    "indented JSON": ('{\n "x": 1\n}', "is not JSON Lines"),
    "cut Parquet": (b"PAR1\x15\x00\x15", "damaged Parquet"),
    "cut .npy": (b"\x93NUMPY\x01\x00", "is damaged"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_file_the_place_and_the_cause(save, blocks, case):
    content, expected = REFUSED[case]
    message = refusal(path := save(content))
    assert message.startswith(path) and expected in message


BARE = text(header=None)
# Each with the row that is named, the option that settles it, and then the rows of data.
DOUBTFUL = {
    "title as wide as the table": ("Survey,north,spring\n" + text(), 2, {"skip_rows": 1}, X),
    "title of as many words": ("The survey ends\n" + text(delimiter=" "), 2, {"skip_rows": 1}, X),
    "title above one column": ("Survey\n\nx\n0.5\n", 3, {"skip_rows": 2}, [[0.5]]),
    "title with a comma, and no header": ("Survey, north\n" + BARE, 1, {"skip_rows": 1}, X),
    "two headers": ("position,,height\n" + text(), 2, {"skip_rows": 1}, X),
    "fewer names than cells": ("x,y\n" + BARE, 1, {"skip_rows": 1}, X),
    "a last column without a name": ("x,y,\n" + BARE, 1, {"header": True}, X),
    "a number among names": ("x,y,2020\n" + BARE, 1, {"header": True}, X),
    "rising numbers as names": ("400,450,500\n" + BARE, 1, {"header": True}, X),
    "one number as a name": ("who,2020\nAl,0.5\n", 1, {"header": True}, [[0.5]]),
    "rising numbers as data": ("4,5,6\n" + BARE, 1, {"header": False}, [[4, 5, 6], *X]),
    "a series": (pd.Series(X[:, 0]).to_csv(index=False), 1, {"header": True}, X[:, :1]),
    "one column of decimal commas": ("x\n1,5\n2,25\n", 1, {"delimiter": ";"}, [[1.5], [2.25]]),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubtful_start_is_refused_with_its_row_and_the_option_that_settles_it(save, case):
    content, row, option, expected = DOUBTFUL[case]
    message = refusal(path := save(content))
    assert re.match(rf"{re.escape(path)}, row {row}\b", message)
    assert "--" + next(iter(option)).replace("_", "-") in message
    assert np.array_equal(read(path, **option), expected)


@pytest.mark.parametrize("cell", ["", "n/a", "offline"])
def test_a_column_whose_numbers_begin_late_is_not_dropped(save, blocks, cell):
    rows = [[x, y if at >= 30 else cell, z] for at, (x, y, z) in enumerate(X.tolist())]
    path = save(text(rows))
    assert f"{path}, row 2, column 'y'" in refusal(path)
    assert np.array_equal(read(path, columns=["x,y,z"], skip_invalid=True), X[30:])
    assert np.array_equal(read(path, exclude=["y"]), X[:, [0, 2]])


def test_options_settle_what_can_be_read_two_ways(save):
    assert read(save("x;y\n1,234;5\n"), decimal=",").tolist() == [[1.234, 5]]
    years = save("land,2019,2020\na,5,7\n")
    assert read(years, header=True).tolist() == [[5, 7]]
    assert read(years, header=False).tolist() == [[2019, 2020], [5, 7]]
    assert "row 1, column '1': 'x' is not a number" in refusal(save(text()), header=False)
    assert "row 2004, column 'x'" in refusal(
        save("a,1\n" * 2002 + text(changed(0, 0, "?"))), skip_rows=2002
    )
    assert carried(save("a,x\né,1\n".encode("utf-16")), encoding="utf-16") == {"a": ["é"]}


def test_the_limits(save):
    assert read(save(",".join(["1.5"] * MOST_FEATURES))).shape == (1, MOST_FEATURES)
    assert "limit of 65,536 features" in refusal(save("1," * 1_000_000))
    assert "longer than the limit of 16 MiB" in refusal(save("x,y\n1," + "2" * 2**24 + "2\n"))


@pytest.mark.parametrize(
    "content",
    ["1,2,3\n4,5,6\n7,8,9\n10,11,12\n", "0,0\n0.5,0.1\n0.1,0.2\n0.3,0.4\n", "3,7\n9,2\n4,4\n8,1\n"],
)
def test_a_first_row_of_whole_numbers_like_the_others_is_data(save, content):
    assert len(read(save(content))) == 4


def test_an_empty_input_is_refused_only_where_nothing_else_gives_the_features(save):
    model = Features(3, tuple(NAMES), "the model")
    for content in ["", "\n", "note,Z,y,x\n", "Survey\nnote;x;y;z"]:
        stream = Stream([save(content)], Options(), model)
        assert not list(stream.chunks()) and stream.carried.names == ["note"] * ("note" in content)
        assert np.array_equal(read(save(content, "empty.csv"), save(text())), X)
    with pytest.raises(InputError, match="has no column 'z'"):
        Stream([save("x,y\n")], Options(), model)


@pytest.mark.parametrize(
    "whole", [text(), "".join(f'{{"e": {row}}}\n' for row in X.tolist())], ids=["csv", "jsonl"]
)
def test_a_last_line_without_its_end_comes_alone(save, blocks, whole):
    assert not any(chunk.unterminated for chunk in Stream([save(whole)], Options()).chunks())
    chunks = Stream([save(whole[:-1])], Options()).chunks()
    assert [(chunk.start, chunk.size) for chunk in chunks if chunk.unterminated] == [(39, 1)]


@pytest.mark.parametrize(
    ("head", "row", "encoding"),
    [
        ("", "1.5,2\n", None),
        ("Survey 2024\nx y\n", "1.5 2\n", None),
        ("x,y\n", "1.5,2\n", "utf-16-le"),
        ("text,e\n", 'a,"[1.5\n 2. ]"\n', None),
        ("", '{"x": 1.5, "y": 2}\n', None),
    ],
)
def test_each_row_of_a_pipe_is_read_before_the_next_is_sent(tmp_path, head, row, encoding):
    os.mkfifo(path := tmp_path / "pipe")
    taken, answers = threading.Semaphore(0), []

    def send():
        with open(path, "w", encoding=encoding, buffering=1) as pipe:
            pipe.write(head)
            for _ in range(3):
                pipe.write(row)
                answers.append(taken.acquire(timeout=30))

    threading.Thread(target=send, daemon=True).start()
    for chunk in Stream([str(path)], Options(encoding=encoding)).chunks():
        assert chunk.rows.tolist() == [[1.5, 2]]
        taken.release()
    assert answers == [True] * 3


def test_a_row_of_totals_is_data_like_any_row_below_the_header(save):
    assert read(save("who,x\nAl,1.5\nBo,2\nTotal,3.5\n")).tolist() == [[1.5], [2], [3.5]]


def test_names_and_short_rows_keep_their_quoted_cells(save):
    path = save('"a,""b""\nc",x,y\nd,1.5,2\n"e,\nf",3\ng,2.5,1\n')
    assert carried(path, skip_invalid=True) == {'a,"b"\nc': ["d", "e,\nf", "g"]}

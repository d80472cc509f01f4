"""Files as people save them: each is read as the clean file is, or refused with its cause."""

import gzip
import json
import os
import threading

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from codas_gpu.cli.tables import InputError, Options, Stream, feature_rows, lines, npy
from codas_gpu.model.input import MOST_FEATURES

X = np.random.default_rng(0).normal(0, 50, (40, 3)).round(4)
NAMES = ["x", "y", "z"]


def text(rows=None, delimiter=",", header=NAMES, end="\n"):
    rows = X.tolist() if rows is None else rows
    return "".join(delimiter.join(map(str, row)) + end for row in [header, *rows] if row)


def changed(row, column, cell):
    rows = X.tolist()
    rows[row][column] = cell
    return rows


def inserted(line, at, content=None):
    every = (content or text()).splitlines(keepends=True)
    return "".join([*every[:at], line + "\n", *every[at:]])


def beside(*cells):
    """The clean rows, after columns of text."""
    rows = [[*(cell.format(at + 1) for cell in cells), *row] for at, row in enumerate(X.tolist())]
    return text(rows, header=[*(f"c{at}" for at in range(len(cells))), *NAMES])


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return save


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    """With small blocks, lines, quotes and faults fall on their edges and after the first."""
    if request.param == "many blocks":
        monkeypatch.setattr(lines, "HEAD_BYTES", 301)
        monkeypatch.setattr(lines, "BLOCK_BYTES", 97)


def read(*paths, **options):
    return np.concatenate(list(feature_rows(paths, Options(**options))))


def carried(*paths, **options):
    stream = Stream(paths, Options(**options))
    chunks = stream.chunks(carry=True)
    return pa.concat_tables(pa.table(c.carried, stream.carried) for c in chunks).to_pydict()


def refusal(*paths, **options):
    with pytest.raises(InputError) as caught:
        read(*paths, **options)
    return str(caught.value)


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
    "title with commas": "Survey, north, spring\n" + text(),
    "title above spaces": "The spring survey\n" + text(delimiter=" "),
    "comments": '# made by "us, 2024\n#1,2\n' + text(),
    "many comments": "# remark\n" * 2000 + text(),
    "settings above": "rows,40,\nrate,0.5,Hz\n\n" + text(),
    "Excel's hint": "sep=;\n" + text(delimiter=";"),
    "group names": "position,,height\n" + text(),
    "header as a comment": "# " + text(delimiter=" "),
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
    "R's row names": text([[f'"{at + 1}"', *row] for at, row in enumerate(X.tolist())], " "),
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
    content = NAMED[case] if case == "gzip" else NAMED[case].encode()
    threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
    assert np.array_equal(read(str(path)), X)


@pytest.mark.parametrize(
    "content",
    [
        text(header=None),
        "\ufeff" + text(header=None, end="\r\n"),
        "Run 5\n" + text(header=None, delimiter=" "),
        "Survey,,\n" + text(header=None),
        text(header=None, delimiter=";").replace(".", ","),
        text([["a", *row] for row in X.tolist()], header=None),
        pd.DataFrame(X).to_csv(index=False),
        pd.DataFrame(X).to_csv(),
        text([["1 Jan 2024 10 30 59", *row] for row in X.tolist()], header=None),
        text([["1 Jan 2024", *row] for row in X.tolist()], "\t", header=None),
        "// made today\n" + "".join(f"{row}\n" for row in X.tolist()),
    ],
    ids=range(11),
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
        "row 2, column 'x': 'm' is not a number; this may be a row of",
    ),
    "odd units": (inserted("ells,ells,stone", 1), "row 2, column 'x': 'ells'"),
    "units and spaces": (inserted("[m] [m] [s]", 1, text(delimiter=" ")), "row 2, column 'x'"),
    "short row": (
        inserted("1,2", 30),
        "row 31: the row is short: it has 2 of 3 cells, and none fo",
    ),
    "short first row": ("1.5,2\n" + text(header=None), "row 1: the row is short"),
    "bad first cell": (text(changed(0, 0, "n/a"), header=None), "row 1, column '1': 'n/a'"),
    "bad first word": (text(changed(0, 0, "oops"), header=None), "row 1, column '1': 'oops'"),
    "long row": (inserted("1,2,3,4", 30), "row 31: the row is too long"),
    "decimal commas between commas": (text().replace(".", ","), "row 2: the row is too long"),
    "one column of decimal commas": ("x\n1,5\n2,25\n", "row 2: '1,5' can be read two ways"),
    "thousands or decimals": ("x;y\n1,234;5\n17;2,500\n", "row 2, column 'x': '1,234' can be read"),
    "points among semicolons": ("x;y\n1.234;5\n17;2.500\n", "'1.234' can be read two ways"),
    "a point among commas": ("x;y\n1,5;2\n1.234;3\n", "row 3, column 'x': '1.234' can be read two"),
    "a whole column with thousands": ('x,y\n1,"1,234.5"\n2,"2,000.0"\n', "row 2, column 'y'"),
    "years as names": ("land,2019,2020\na,5,7\nb,6,1\n", "row 1 can be read two ways"),
    "totals": (beside("a{}") + "Total,1,2,3\n", "row 42: this is a row of totals"),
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


@pytest.mark.parametrize("cell", ["", "n/a", "offline"])
def test_a_column_whose_numbers_begin_late_is_not_dropped(save, blocks, cell):
    rows = [[x, y if at >= 30 else cell, z] for at, (x, y, z) in enumerate(X.tolist())]
    path = save(text(rows))
    assert f"{path}, row 2, column 'y'" in refusal(path)
    assert np.array_equal(read(path, columns=["x,y,z"], skip_invalid=True), X[30:])
    assert np.array_equal(read(path, exclude=["y"]), X[:, [0, 2]])


def test_options_settle_what_can_be_read_two_ways(save):
    assert read(save("x;y\n1,234;5\n"), decimal=",").tolist() == [[1.234, 5]]
    assert read(save("x\n1,5\n2,25\n"), delimiter=";").tolist() == [[1.5], [2.25]]
    years = save("land,2019,2020\na,5,7\n")
    assert read(years, header=True).tolist() == [[5, 7]]
    assert read(years, header=False).tolist() == [[2019, 2020], [5, 7]]
    assert carried(save("a,x\né,1\n".encode("utf-16")), encoding="utf-16") == {"a": ["é"]}


def test_columns_by_name_position_and_range(save):
    path = save(beside("a"))
    assert np.array_equal(read(path, columns=["Z,2"]), X[:, [2, 0]])
    assert np.array_equal(read(path, columns=["2-4"], exclude=["y"]), X[:, [0, 2]])
    assert np.array_equal(read(path, truth="4"), X[:, :2])
    assert "no column 'w', which --columns names" in refusal(path, columns=["w"])
    assert "no column '5'" in refusal(path, exclude=["5"])


def test_further_files_are_matched_by_name(save):
    first = save(beside("a"), "a.csv")
    rows = [[z, 7, x, y, "b"] for x, y, z in X.tolist()]
    second = save(text(rows, ";", ["Z", "extra", " X ", "Y", "C0"]), "b.csv")
    assert np.array_equal(read(first, second), np.vstack([X, X]))
    assert np.array_equal(read(first, second, exclude=["2"]), np.vstack([X, X])[:, 1:])
    assert carried(first, second) == {
        "c0": [*"a" * 40, *"b" * 40],
        "extra": [None] * 40 + ["7"] * 40,
    }
    third = save(text(header=["x", "y", "w"]), "c.csv")
    assert f"{third} has no column 'z', which is a feature of {first}" in refusal(first, third)
    assert "has 2 features" in refusal(first, save("1,2\n", "d.csv"))


@pytest.mark.parametrize("dtype", ["<f8", ">f8", "f4", "f2", "i2", "i8", "?"])
@pytest.mark.parametrize("order", "CF")
def test_npy(tmp_path, monkeypatch, dtype, order):
    monkeypatch.setattr(npy, "_MOST_ROWS", 16)
    np.save(path := str(tmp_path / "a.npy"), array := X.astype(dtype, order))
    assert np.array_equal(read(path), array)
    assert carried(path, exclude=["2"]) == {"2": array[:, 1].tolist()}


def test_npy_refusals(tmp_path):
    path = str(tmp_path / "a.npy")
    for array, expected in [
        (np.array(changed(5, 2, np.nan)), "row 6, column '3': 'nan' is not a number"),
        (np.zeros((2, 2, 2)), "shape (2, 2, 2)"),
        (np.array([["a"]]), "not a table of real numbers"),
        (np.array([{}]), "not an array of plain numbers"),
        (X[:0], "has no rows"),
        (np.zeros((1, MOST_FEATURES + 1), "f2"), "the limit is 65,536"),
    ]:
        np.save(path, array)
        assert expected in refusal(path)


@pytest.fixture(params=["parquet", "jsonl"])
def records(request, tmp_path, save):
    def write(**columns):
        if request.param == "parquet":
            pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=16)
            return str(tmp_path / "a.parquet")
        rows = zip(*columns.values(), strict=True)
        dumped = [json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows]
        return save("".join(dumped), "a.jsonl")

    return write


def test_numeric_columns_of_records(records, blocks):
    notes = [{"tags": ["a"]}] * 40
    path = records(x=X[:, 0].tolist(), note=notes, n=list(range(40)), ok=[True] * 40)
    assert np.array_equal(read(path), np.column_stack([X[:, 0], np.arange(40)]))
    assert carried(path)["note"] in (notes, list(map(json.dumps, notes)))


def test_a_list_column_alone_is_the_features(records, blocks):
    path = records(year=[2020] * 40, embedding=X.tolist(), text=["a"] * 40)
    assert np.array_equal(read(path), X)
    assert list(carried(path)) == ["year", "text"]
    assert np.array_equal(
        read(path, columns=["embedding,year"])[:, 2:], [[z, 2020] for z in X[:, 2]]
    )
    assert "several columns of lists: a, b" in refusal(records(a=X.tolist(), b=X.tolist()))


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (None, "row 31, column 'e': the cell has 0 numbers, and the others have 3"),
        ([1.0, 2.0], "row 31, column 'e': the cell has 2 numbers"),
        ([1.0, None, 2.0], "row 31, column 'e', item 2: the cell is empty"),
    ],
)
def test_a_bad_list_is_named(records, blocks, cell, expected):
    path = records(e=[*X[:30].tolist(), cell, *X[30:].tolist()])
    assert expected in refusal(path)
    assert np.array_equal(read(path, skip_invalid=True), X)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"x": "n/a", "y": 1, "z": 2}', "row 32, column 'x': 'n/a' is not a number"),
        ('{"x": 1, "y": true, "z": 2}', "row 32, column 'y': 'true' is not a number"),
        ('{"x": 1, "y": 1}', "row 32, column 'z': the cell is empty"),
        ('{"x": 1, "y": 1, "z', "row 32: the line is not a JSON object"),
    ],
)
def test_a_bad_json_line_is_named(save, blocks, line, expected):
    clean = "".join(json.dumps(dict(zip(NAMES, row, strict=True))) + "\r\n" for row in X.tolist())
    path = save(gzip.compress(inserted(line, 31, inserted("", 3, clean)).encode()), "a.jsonl.gz")
    assert expected in refusal(path)
    assert np.array_equal(read(path, skip_invalid=True), X)


def test_the_index_that_pandas_saves_in_parquet_is_no_feature(tmp_path):
    frame = pd.DataFrame(X, columns=NAMES, index=pd.Index(np.arange(40)[::-1] ** 2, name="key"))
    frame.to_parquet(path := str(tmp_path / "a.parquet"))
    assert np.array_equal(read(path), X)


def test_the_limits(save):
    widest = ",".join(["1.5"] * MOST_FEATURES)
    assert read(save(widest)).shape == (1, MOST_FEATURES)
    assert "the limit is 65,536" in refusal(save(widest + ",1"))
    assert "limit of 65,536 features" in refusal(save("1," * 1_000_000))
    assert "longer than the limit of 16 MiB" in refusal(save("x,y\n1," + "2" * 2**24 + "2\n"))

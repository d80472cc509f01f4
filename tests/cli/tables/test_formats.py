"""The formats other than delimited text."""

import gzip
import json
import random
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from codas_gpu import CODAS
from codas_gpu.cli import main
from codas_gpu.cli.tables import Features, Options, Stream, json_lines, npy
from codas_gpu.model.input import MOST_FEATURES
from tests.cli.tables.files import NAMES, X, carried, changed, inserted, read, refusal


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


def test_a_npy_must_hold_one_whole_array(tmp_path):
    with open(path := tmp_path / "a.npy", "wb") as file:
        np.save(file, X)
        np.save(file, X)
    assert "bytes after its array" in refusal(str(path))
    for shape in [(10**12, 3), (2**62, 2**62), (2**70, 1), (-1, 3), (2**61, 8)]:
        with open(path, "wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        assert "is damaged" in refusal(str(path))


def test_every_format_gives_the_same_rows_from_any_row_on(records, blocks):
    path = records(x=X[:, 0], note=[f"n{at}" for at in range(40)], y=X[:, 1], ok=[True] * 40)
    assert np.array_equal(read(path), X[:, :2])
    chunks = list(Stream([path], Options()).chunks([17], carry=True))
    assert chunks[0].start == 17 and chunks[0].carried[0][0].as_py() == "n17"
    assert np.array_equal(np.vstack([chunk.rows for chunk in chunks]), X[17:, :2])


def test_a_day_without_rows_is_an_empty_input(records):
    path = records(note=pa.array([], pa.string()), e=pa.array([], pa.list_(pa.float32())))
    assert not list(Stream([path], Options(), Features(3, None, "the model")).chunks())
    assert np.array_equal(read(path, records("b", note=["a"] * 40, e=X.tolist())), X)
    assert "has no rows" in refusal(path)


def test_a_folder_of_parquet_parts_is_read_in_order(tmp_path):
    for part in range(12):  # the first has no rows, as Spark may leave it
        (folder := tmp_path / "set" / f"day={part // 10}").mkdir(parents=True, exist_ok=True)
        rows = X[max(4 * part - 4, 0) : 4 * part]
        pq.write_table(pa.table(list(rows.T), NAMES), folder / f"part.{part}.parquet")
    (tmp_path / "set" / "_SUCCESS").touch()
    (folder / ".part.0.parquet.crc").touch()
    assert np.array_equal(read(path := str(tmp_path / "set")), X)
    assert carried(path) == {"day": ["0"] * 36 + ["1"] * 4}
    (folder / "labels.csv").touch()
    assert "labels.csv is not a Parquet file" in refusal(path)


def test_what_polars_writes_to_feather_is_read_and_carried(tmp_path):
    import polars as pl

    pl.DataFrame({"note": ["a"] * 40, "e": X}).write_ipc(path := str(tmp_path / "a.feather"))
    assert np.array_equal(read(path), X) and carried(path) == {"note": ["a"] * 40}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"x": "n/a", "y": 1, "z": 2}', "row 32, column 'x': 'n/a' is not a number"),
        ('{"x": 1, "y": true, "z": 2}', "row 32, column 'y': 'true' is not a number"),
        ('{"x": 1, "y": 1}', "row 32, column 'z': the cell is empty"),
        ("[1, 2, 3]", "row 32: the line cannot be read as an object"),
        ('{"x": 1, "y": 1, "z', "row 32: the line cannot be read as an object"),
        ('{"x": 1, "y": 1, "z": 2} {"x": 1}', "row 32: the line cannot be read as an object"),
        (
            '{"x": 1, "y": 1 5, "z": 2}',
            "row 32: the line cannot be read as an object: it is cut short, is not JSON",
        ),
        ('{"x": 1, "y": 1, "z": 2, "x": 3}', "has a key twice"),
    ],
)
def test_a_bad_json_line_is_named(save, blocks, line, expected):
    clean = "".join(json.dumps(dict(zip(NAMES, row, strict=True))) + "\r\n" for row in X.tolist())
    path = save(gzip.compress(inserted(line, 31, inserted("", 3, clean)).encode()), "a.jsonl.gz")
    assert expected in refusal(path)
    assert np.array_equal(read(path, skip_invalid=True), X)


@pytest.mark.parametrize(
    "values",
    [
        ['"2024-01-31"', '"2024-01-31T10:00:00Z"'],
        ["17", '"a17"', "true", "NaN"],
        ["1.5", "NaN", "Infinity", "-Infinity"],
        ["[1.5, NaN]", "[Infinity, 2.5]", '"text"'],
        ["18446744073709551615", "7"],
        ["18446744073709551615", '"a"'],
        ['"2024-01-31"', "5"],
        ['{"on": "2024-01-31", "n": 1}', '{"other": [1, 2]}'],
        ['[["ORG", 0, 5]]', '{"a": 1}', '"text"'],
        ["1.50", "1e3", "-0", '{"a": null,"b" : "}\\\\"}'],
    ],
)
def test_json_values_of_any_kind_are_carried_as_they_were_written(save, blocks, values):
    values = (values * 40)[:40]
    rows = zip(values, X.tolist(), strict=True)
    path = save("".join(f'{{"note": {value}, "e": {row}}}\n' for value, row in rows))
    assert np.array_equal(read(path), X)
    assert carried(path)["note"] == [value.strip('"') for value in values]


def test_json_with_long_ids_half_an_emoji_and_a_late_key(save):
    rows = [
        {"id": 2**64 - 1 - at, "text": "😀\\ud83d", "e": row} for at, row in enumerate(X.tolist())
    ]
    rows[30] |= {"text": "a\ud83d"}
    path = save("".join(json.dumps(row) + "\n" for row in [*rows * 25, rows[0] | {"late": 1}]))
    columns, stream = carried(path), Stream([path], Options())
    assert columns["id"][:40] == [str(row["id"]) for row in rows]
    assert columns["text"][30:32] == ["a\\ud83d", "😀\\ud83d"]
    assert sum(chunk.size for chunk in stream.chunks()) == 1001
    assert "the key 'late' is not in the first rows" in stream.tables[0].source.notes[0]


def test_a_json_value_that_arrow_cannot_hold_costs_no_row(save):
    rows = [{"note": "a", "e": row} for row in X.tolist() * 30]
    rows[5]["note"] = float("nan")
    rows[700]["note"], rows[1100]["note"] = "😀, and half of one: \ud83d", [["ORG", 0, 5]]
    path = save("".join(json.dumps(row) + "\n" for row in rows))
    assert np.array_equal(read(path), np.tile(X, (30, 1)))
    notes = carried(path)["note"]
    assert (notes[700], notes[1100]) == ("😀, and half of one: \\ud83d", '[["ORG", 0, 5]]')


@pytest.mark.parametrize("end", ["\n", "\r", "\n\n", "\n# remark\n"])
def test_json_with_nested_objects_and_a_late_key(save, end):
    rows = [{"meta": {f"k{at}": at}, "e": row} for at, row in enumerate(X.tolist() * 25)]
    path = save("".join(json.dumps(row) + end for row in [*rows, rows[0] | {"late": 1}]))
    stream = Stream([path], Options())
    assert list(map(json.loads, carried(path)["meta"][:-1])) == [row["meta"] for row in rows]
    assert np.array_equal(np.vstack([chunk.rows for chunk in stream.chunks()])[-41:-1], X)
    assert "the key 'late' is not in the first rows" in stream.tables[0].source.notes[0]


def random_value(rng, depth=0):
    letters = list('"\\{}[]:, \t\nnud8é😀')
    text = "".join(rng.choices(letters, k=rng.randrange(6)))
    values = [text, text, None, True, rng.randrange(10**25), rng.random()]
    if depth < 3:
        items = [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
        values += [items, {f"{text}{at}": item for at, item in enumerate(items)}]
    return rng.choice(values)


def test_any_json_line_is_read_as_python_reads_it_and_a_cut_one_is_faulty(save, monkeypatch):
    monkeypatch.setattr(json_lines, "_BYTES_PER_THREAD", 1000)
    rng, lines, expected = random.Random(0), [], []
    for at in range(2000):
        style = {"ensure_ascii": rng.random() < 0.5}
        style["separators"] = rng.choice([(",", ":"), (", ", ": "), (" ,\t", " : ")])
        value = random_value(rng)
        line = json.dumps({'a":': value, "x": at / 7}, **style)
        is_cut = at % 9 == 8
        lines.append(line[: rng.randrange(1, len(line))] if is_cut else line)
        written = value if isinstance(value, str | None) else json.dumps(value, **style)
        nested = isinstance(value, list | dict)
        expected.append(None if is_cut else written.replace("\t", " ") if nested else written)
    path, options = save("\n".join(lines)), {"columns": ["x"], "skip_invalid": True}
    assert carried(path, **options) == {'a":': expected}
    assert read(path, **options)[:, 0].tolist() == [at / 7 for at in range(2000) if at % 9 != 8]


def test_keys_that_are_new_in_every_row_take_no_memory(save):
    known = '{"x": 0.5}\n' * 1000
    path = save(known + "".join(f'{{"x": 0.5, "k{at}": 1}}\n' for at in range(5000)))
    stream, before, rows = Stream([path], Options()), pa.total_allocated_bytes(), 0
    for chunk in stream.chunks():
        rows += chunk.size
        assert pa.total_allocated_bytes() - before < 2**22
    assert rows == 6000 and len(stream.tables[0].source.notes) == 20


def test_a_changed_json_line_is_never_misread(save):
    """Python's `json` decides. A line that only it refuses, as for .5, is read as written."""
    rng, clean = random.Random(0), '{"a": "b,}", "x": 1.5, "c": [{"d": null}], "e": null}'
    lines = [clean]
    for _ in range(3000):
        at = rng.randrange(1, len(clean))
        lines.append(
            clean[:at] + rng.choice(["", *'"\\{}[]:, \t']) + clean[at + rng.randrange(2) :]
        )
    options = Options(columns=["x"], skip_invalid=True)
    (chunk,) = Stream([save("\n".join(lines) + "\n")], options).chunks()
    assert 500 < chunk.valid.sum() < 2500
    for line, is_valid, (x,) in zip(lines, chunk.valid, chunk.rows, strict=True):
        try:
            expected = json.loads(line).get("x")
        except ValueError:
            assert not is_valid or x == float(re.search(r'"x":\s*([^\s,]+)', line)[1]), line
        else:
            assert x == expected if is_valid else expected is None, line


def test_json_with_thousands_of_keys(save):
    rows = np.random.default_rng(0).random((3, 10_000)).round(3)
    lines = (json.dumps({f"k{at}": value for at, value in enumerate(row)}) for row in rows.tolist())
    assert np.array_equal(read(save("\n".join(lines))), rows)


def test_a_folder_gets_final_labels_beside_its_kept_features(tmp_path):
    (folder := tmp_path / "set").mkdir()
    pq.write_table(pa.table({"e": X.tolist()}), folder / "part-0.parquet")
    command = f"cluster {folder} --radius 40 --min-samples 2 --link 1.5 --keep-features -q -o "
    assert main(f"{command}{tmp_path}/out.parquet".split()) == 0
    labels = CODAS(40, 2, 1.5).fit_predict(X).tolist()
    assert pq.read_table(tmp_path / "out.parquet").to_pydict() == {
        "e": X.tolist(),
        "cluster": labels,
    }
    assert main(f"{command}{tmp_path}/out.npy".split()) == 1

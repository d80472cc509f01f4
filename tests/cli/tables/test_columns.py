"""Which columns are the features, the time, and carried."""

import os
import threading
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from codas_gpu.cli.tables import InputError, Options, Stream
from codas_gpu.cli.tables.writers import open_table
from tests.cli.tables.files import NAMES, X, beside, carried, read, refusal, text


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
        (None, "column 'e': the cell has 0 numbers, and the others have 3"),
        ([1.0, 2.0], "column 'e': the cell has 2 numbers"),
        ([1.0, None, 2.0], "column 'e', item 2: "),
    ],
)
def test_a_bad_list_is_named(records, blocks, cell, expected):
    path = records(note=["a"] * 41, e=[*X[:30].tolist(), cell, *X[30:].tolist()])
    assert f"row {31 + path.endswith('.csv')}, {expected}" in refusal(path)
    assert np.array_equal(read(path, skip_invalid=True), X)


def test_the_index_that_pandas_saves_in_parquet_is_no_feature(tmp_path):
    frame = pd.DataFrame(X, columns=NAMES, index=pd.Index(np.arange(40)[::-1] ** 2, name="key"))
    frame.to_parquet(path := str(tmp_path / "a.parquet"))
    assert np.array_equal(read(path), X)


WIDE = np.random.default_rng(1).normal(size=(30, 40)).round(5)
SPELLINGS = {
    "lists": np.ndarray.tolist,
    "arrays, over several lines": np.asarray,
    "lists of NumPy's numbers": list,
    "lists of texts": lambda row: list(map(str, row)),
    "arrays of one row": lambda row: row[None],
    "printed arrays": repr,
    "PostgreSQL's arrays": lambda row: "{" + ",".join(map(str, row)) + "}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("delimiter", ",;\t")
def test_embeddings_that_pandas_saved_as_text_are_the_features(save, blocks, spelling, delimiter):
    texts = [f"good, [{at}]; or\tnot" for at in range(30)]
    frame = pd.DataFrame({"text": texts, "stars": 4, "e": list(map(SPELLINGS[spelling], WIDE))})
    path = save(frame.to_csv(sep=delimiter, index=False))
    assert np.array_equal(read(path), WIDE)
    assert carried(path) == {"text": texts, "stars": ["4"] * 30}
    for header in (True, False):
        alone = frame["e"].to_csv(sep=delimiter, index=False, header=header)
        if header or spelling != "arrays of one row":
            assert np.array_equal(read(save(alone)), WIDE)


def test_an_array_that_numpy_shortened_is_refused(save):
    frame = pd.DataFrame({"stars": [1, 2], "e": list(np.ones((2, 1536)))})
    assert "column 'e', item 4: '...' stands for" in refusal(save(frame.to_csv(index=False)))


def test_lists_of_many_lengths_are_not_features(records):
    path = records(tokens=[list(range(2 + at % 5)) for at in range(40)], e=X.tolist())
    assert np.array_equal(read(path), X)


ROWS = np.random.default_rng(2).normal(size=(600, 2)).round(4)
RANDOM = np.random.default_rng(3).integers(10**5, 10**6, 600)


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_ids_and_times_are_left_out_in_any_letter_case(records, case):
    others = {
        "userId": RANDOM,
        "row": RANDOM + np.arange(600) * 10**6,
        "Unnamed: 0.1": np.arange(600),
        "ts": 1.7e9 + RANDOM / 7,
        "created_at": 1_700_000_000_000 + RANDOM,
        "zeile": np.arange(600) + 7,
    }
    path = records(x=ROWS[:, 0], **{case(name): others[name] for name in others}, y=ROWS[:, 1])
    assert list(carried(path)) == list(map(case, others))
    assert np.array_equal(read(path), ROWS)


def test_numbers_that_may_be_ids_are_refused_by_name(records):
    path = records(x=ROWS[:, 0], account=RANDOM, y=ROWS[:, 1])
    assert "column 'account' looks like an identifier" in refusal(path)
    assert np.array_equal(read(path, exclude=["account"]), ROWS)
    assert np.array_equal(read(path, columns=["x,account"])[:, 1], RANDOM)


def test_a_spreadsheets_days_never_decide_the_clusters_silently(records):
    path = records(x=ROWS[:, 0], Tag=45_300 + RANDOM % 30, y=ROWS[:, 1])
    assert "column 'Tag' looks like an identifier or a date" in refusal(path)
    assert read(records(x=100 * ROWS[:, 0], pay=45_300 + RANDOM % 30)).shape == (600, 2)


def test_measurements_named_like_ids_are_features(records):
    assert np.array_equal(read(records(index=ROWS[:, 0], Id=ROWS[:, 1])), ROWS)


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("n,x", "{0},0.5", "'n' began as numbers"),
        ("Id,x", "{1},0.5", "'Id' began as an identifier"),
    ],
)
def test_a_pipe_stops_if_its_first_row_was_misleading(tmp_path, header, row, expected):
    os.mkfifo(path := tmp_path / "pipe")
    started = threading.Event()

    def send():
        with open(path, "w", buffering=1) as pipe:
            pipe.write(f"{header}\n{row.format(5, 5)}\n")
            started.wait(30)
            pipe.write("".join(row.format(at, at / 2) + "\n" for at in range(6, 60)))

    threading.Thread(target=send, daemon=True).start()
    stream = Stream([str(path)], Options())
    started.set()
    with pytest.raises(InputError, match=expected):
        list(stream.chunks())


def test_kept_features_are_numbers_in_their_places(records, tmp_path):
    for columns in [{"x": X[:, 0].tolist(), "y": X[:, 1].tolist()}, {"e": X.tolist()}]:
        columns = {**columns, "note": ["a"] * 40}
        kept = carried(path := records(**columns), keep_features=True)
        assert kept == columns and list(kept) == list(columns)
        stream, output = Stream([path], Options(keep_features=True)), str(tmp_path / "out.csv")
        with open_table(output, stream.carried, np.dtype([("cluster", int)])) as write:
            for chunk in stream.chunks(carry=True):
                write(chunk.carried, [np.zeros(chunk.size, int)])
        assert np.array_equal(read(output), read(path))


NOON = int(datetime(2024, 1, 31, 12, tzinfo=UTC).timestamp())
HALF_PAST = NOON * 10**6 + 500_000


def times(path, **options):
    chunks = Stream([path], Options(time="when", **options)).chunks()
    return np.concatenate([chunk.sample_times for chunk in chunks]).tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-01-31T12:00:00.5", "2024-01-31 12:00"], [HALF_PAST, NOON * 10**6]),
        (["2024-01-31T13:00:00.5+01:00", "2024-01-31T12:00:00.500000000Z"], [HALF_PAST] * 2),
        (["2024-01-31T12:00:00.5Z", " 2024-01-31"], [HALF_PAST, (NOON - 43200) * 10**6]),
        ([NOON + 0.5, 2.5], [HALF_PAST, 2_500_000]),
        ([HALF_PAST // 1000, HALF_PAST, HALF_PAST * 1000], [HALF_PAST] * 3),
    ],
)
def test_the_column_of_times_is_no_feature(records, cells, expected):
    path = records(when=cells, x=[0.5] * len(cells))
    assert times(path) == expected and read(path, time="WHEN").shape == (len(cells), 1)


def test_times_of_arrows_own_types(tmp_path):
    path = str(tmp_path / "a.parquet")
    for cells, expected in [
        (pa.array([HALF_PAST * 1000, None], pa.timestamp("ns", "Asia/Tokyo")), HALF_PAST),
        (pa.array([date(2024, 1, 31), None]), (NOON - 43200) * 10**6),
    ]:
        pq.write_table(pa.table({"when": cells, "x": [0.5, 1]}), path)
        assert times(path, skip_invalid=True) == [expected]


@pytest.mark.parametrize("cell", ["", "01/02/2024", "2024-02-30", "nan"])
def test_a_row_without_a_time_is_faulty(save, cell):
    path = save(f"when,x\n2024-01-31T12:00:00.5,1\n{cell},2\n")
    assert f"row 3, column 'when': {cell!r} is not a time" in refusal(path, time="when")
    assert times(path, skip_invalid=True) == [HALF_PAST]


def test_dates_written_as_numbers_are_not_taken_for_seconds(records):
    path = records(when=[20240131, 20240201], x=[0.5, 1])
    assert "'20240131' can be read two ways" in refusal(path, time="when")

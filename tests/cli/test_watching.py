"""Time, scores, events, the table of clusters and the report."""

import io
import json
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from codas_gpu import CODAS
from codas_gpu.cli import main
from tests.cli.running import (
    csv,
    files,
    folder,  # noqa: F401
    kills,
    piped,
    restore,
    run,
    same_model,
    write,
)

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

RULES = "--radius 1 --min-samples 4 --link 1.5"
# Each of six topics has 200 rows. A new one begins every 200 rows, as an old one ends.
TOPICS = np.arange(1200) // 200 + np.arange(1200) % 2
ROWS = np.random.default_rng(0).normal(10.0 * TOPICS[:, None], 0.2, (1200, 2))
TIMES = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=at) for at in range(1200)]


def write_tickets(name, rows, faulty=()):
    lines = ["id,when,text,a,b\n"]
    for at in rows:
        when, (a, b) = TIMES[at].isoformat(), ROWS[at].tolist()
        lines += [f"x,{when},faulty,n/a,1\n"] * (at in faulty)
        lines.append(f"T{at},{when},<b>ticket {at} on topic {TOPICS[at]},{a!r},{b!r}\n")
    Path(name).write_text("".join(lines))


def events_in(path):
    events = [json.loads(line) for line in Path(path).read_text().splitlines()]
    return [
        each | {"time": each["time"] and datetime.fromisoformat(each["time"])} for each in events
    ]


def test_time_scores_and_events_are_those_of_the_library():
    write_tickets("t.csv", range(1200), faulty=[5])
    options = "--time when --half-life 1d --score --events e.jsonl --skip-invalid"
    assert run(f"cluster t.csv {RULES} {options} --model m -o l.parquet") == 0
    model = CODAS(1, 4, 1.5, half_life="1d")
    labels, scores = model.partial_fit_predict(ROWS, timestamps=TIMES, return_scores=True)
    table = parquet.read_table("l.parquet")
    assert np.array_equal(table["cluster"], np.insert(labels, 5, -1))
    assert np.array_equal(table["score"], np.insert(scores, 5, np.nan), equal_nan=True)
    assert events_in("e.jsonl") == model.events().to_pylist()
    assert {"born", "died"} <= set(model.events()["event"].to_pylist())
    assert same_model("m", model)


@pytest.mark.parametrize("source", ["file", "pipe"])
def test_events_and_scores_come_once_whenever_a_run_is_killed(source):
    def resume(start, every=""):
        options = f"{RULES} --half-life 40 --score --events e.jsonl --model m --resume -o l.csv"
        if source == "pipe":
            return piped(f"cluster pipe {options} {every}", csv(ROWS[start:]))
        return run(f"cluster in.csv {options} {every}")

    write("in.csv", ROWS)
    with kills() as copies:
        assert resume(0, "--checkpoint-every 500") == 0
    unbroken = files()
    assert len(events_in("e.jsonl")) >= 7
    for at, crash in enumerate(copies):
        if at and crash != copies[at - 1]:
            restore(crash)
            assert resume(CODAS.load("m").n_samples_seen_ if "m" in crash else 0) == 0
            assert files() == unbroken


def test_a_grown_file_adds_to_its_scores_and_events():
    command = f"cluster in.csv {RULES} --score --events e.jsonl --model m --resume -o l.csv"
    write("in.csv", ROWS)
    assert run(command) == 0
    unbroken = files()
    restore({})
    for size in 3, 500, 1200:
        write("in.csv", ROWS[:size])
        assert run(command) == 0
    assert files() == unbroken


def test_the_events_of_a_recluster_between_runs_are_written_by_the_next():
    write("in.csv", ROWS)
    command = f"cluster in.csv {RULES} --events e.jsonl --model m --resume -o l.csv"
    assert run(command) == run("recluster m --link 20") == run(command) == run(command) == 0
    assert events_in("e.jsonl") == CODAS.load("m").events().to_pylist()
    assert events_in("e.jsonl")[-1]["event"] == "merged"


def check_exemplars(table, given=range(1200)):
    """Every text is that of the row at the exemplar's position, if that row was given."""
    assert table.num_rows == 7
    for cluster in table.to_pylist():
        expected = [f"<b>ticket {at} on topic {TOPICS[at]}" for at in cluster["exemplars"]]
        expected = [
            x if at in given else None for at, x in zip(cluster["exemplars"], expected, strict=True)
        ]
        assert cluster["exemplar_texts"] == expected and expected


def test_clusters_finds_the_exemplars_in_files_that_grew_in_turn(capsys):
    faulty, command = range(0, 1200, 7), f"{RULES} --skip-invalid --model m --resume -o l.csv"
    write_tickets("a.csv", range(300), faulty)
    write_tickets("b.csv", range(300, 700), faulty)
    assert run(f"cluster a.csv b.csv {command}") == 0
    write_tickets("a.csv", [*range(300), *range(700, 1200)], faulty)
    assert run(f"cluster a.csv {command}") == 0

    assert run("clusters m b.csv a.csv -o c.parquet") == 0
    check_exemplars(table := parquet.read_table("c.parquet"))
    expected = CODAS.load("m").clusters()
    assert table.select(expected.column_names).to_pylist() == expected.to_pylist()
    for cluster in table.to_pylist():
        for place, text in zip(cluster["exemplar_rows"], cluster["exemplar_texts"], strict=True):
            name, row = place.split(", row ")
            assert text in Path(name).read_text().splitlines()[int(row) - 1]
    assert run("clusters m b.csv -o c.parquet") == 0
    check_exemplars(parquet.read_table("c.parquet"), range(300, 700))

    capsys.readouterr()
    assert run("clusters m a.csv b.csv --text ID") == 0
    table = arrow_csv.read_csv(io.BytesIO(capsys.readouterr().out.encode()))
    ids = [[f"T{at}" for at in each] for each in expected["exemplars"].to_pylist()]
    assert list(map(json.loads, table["exemplar_texts"].to_pylist())) == ids

    write_tickets("other.csv", range(1199, 0, -1))
    write_tickets("b.csv", range(301, 700), faulty)
    assert run("clusters m other.csv") == run("clusters m b.csv") == 1
    error = capsys.readouterr().err
    assert "other.csv is not what m learned" in error and "b.csv has changed" in error


def test_clusters_checks_the_input_of_a_model_from_python(capsys):
    CODAS(1, 4, 1.5).fit(ROWS).save("m")
    write_tickets("a.csv", range(500))
    write_tickets("b.csv", range(500, 1200))
    assert run("clusters m a.csv b.csv -o c.parquet") == 0
    check_exemplars(parquet.read_table("c.parquet"))
    assert run("clusters m a.csv") == run("clusters m b.csv a.csv") == 1
    error = capsys.readouterr().err
    assert "it has 500 valid rows, and the model has 1,200" in error and "another order" in error


def test_a_terminal_gets_a_table_whose_text_stays_text(capsys, monkeypatch):
    table = pa.table({"text": ["[red]\x1b[2Jhi"] * 1200, "a": ROWS[:, 0], "b": ROWS[:, 1]})
    parquet.write_table(table, "t.parquet")
    assert run(f"cluster t.parquet {RULES} --model m -o l.npy") == 0
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "120")
    assert run("clusters m t.parquet") == 0
    assert r"[red]\x1b[2Jhi" in capsys.readouterr().out


def test_a_model_without_clusters_has_an_empty_table(capsys):
    write_tickets("t.csv", range(3))
    assert run("cluster t.csv --model m --resume -o l.csv") == run("clusters m t.csv") == 0
    assert capsys.readouterr().out.startswith("cluster,size,")


@pytest.mark.parametrize("command", [f"cluster t.csv {RULES} -o l.csv", "clusters m t.csv"])
def test_a_report_has_the_exemplars_text(command):
    pytest.importorskip("plotly")
    write_tickets("t.csv", range(1200))
    (model := CODAS(1, 4, 1.5).fit(ROWS)).save("m")
    assert main([*command.split(), "--report", "r.html"]) == 0
    at, page = model.clusters()["exemplars"][0][0].as_py(), Path("r.html").read_text("utf-8")
    assert f"ticket {at} on topic" in page and "<b>ticket" not in page

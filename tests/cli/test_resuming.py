"""Whatever happens to the inputs or the model between runs, each row is learned once."""

import gzip
import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from codas_gpu import CODAS, datasets
from codas_gpu.cli.checkpoints import matching, progress, version_1
from codas_gpu.cli.checkpoints.fingerprint import Fingerprint
from codas_gpu.cli.tables import Options, Stream
from codas_gpu.model import model_file
from codas_gpu.model.model_file.contents import differences
from tests.cli.running import (
    FIXED,
    FORMATS,
    X,
    csv,
    files,
    folder,  # noqa: F401
    kills,
    labels_in,
    restore,
    run,
    same_model,
    seen,
    write,
)

RESUME = f"{FIXED} --model m --resume -o l.csv"


def learned(*parts):
    return CODAS(0.6, 5, 1.5).partial_fit(np.vstack(parts))


@pytest.mark.parametrize("options", ["", f"{FIXED} --half-life 300 --labels arrival"])
@pytest.mark.parametrize("kind", FORMATS)
def test_growing_killing_and_passing_through_python_end_as_an_unbroken_run(kind, options):
    rng, name, rows = random.Random(kind + options), f"in.{kind}", X[:700].copy()
    rows[rng.sample(range(40, 700), 20), 1] = np.nan
    output = "l.csv" if not options else rng.choice(["l.csv", "l.tsv", "l.parquet", "l.npy"])
    command = f"cluster {name} {options} --skip-invalid -q --model m --resume -o {output}"
    write(name, rows)
    assert run(command) == 0
    expected, labels = model_file.load("m"), Path(output).read_bytes()

    restore({})
    write(name, rows[: (size := rng.randrange(1, 30))])
    for action in rng.sample(["grow", "kill", "python", "resume"] * 4 + ["kill"], 17):
        if action == "grow":
            write(name, rows[: (size := size + rng.randrange(1, 160))])
        elif action == "python" and os.path.exists("m"):
            CODAS.load("m").save("m")
        elif action != "python":
            with kills() as copies:
                assert run(f"{command} --checkpoint-every {rng.randrange(30, 200)}") == 0
            assert seen() == np.isfinite(rows[:size, 1]).sum()
            if action == "kill":
                restore(rng.choice(copies))
    write(name, rows)
    assert run(command) == 0
    assert differences(model_file.load("m"), expected) == []
    assert Path(output).read_bytes() == labels
    assert set(files()) == {name, "m", output}


def test_nightly_files_give_the_tuned_model_of_one_stream():
    for day, rows in enumerate(np.split(X[:900], [4, 60, 400])):
        write(f"{day}.csv", rows)
        assert run(f"cluster {day}.csv --model m --resume -o l.csv") == 0
    assert same_model("m", CODAS().partial_fit(X[:900]))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_that_is_written_anew_with_more_rows_goes_on(kind):
    for size in 500, 600, 600:
        write(f"in.{kind}", X[:size])
        assert run(f"cluster in.{kind} {RESUME}") == 0
    assert same_model("m", expected := learned(X[:600]))
    assert np.array_equal(labels_in("l.csv"), expected.predict(X[:600]))


def test_a_file_is_known_when_it_is_moved_compressed_or_converted(capsys):
    write("log.csv", X[:500])
    assert run(f"cluster log.csv {RESUME}") == 0
    before = Path("m").read_bytes()
    for name in "moved.csv", "log.1.csv.gz", "log.parquet":
        write(name, X[:500])
        assert run(f"cluster {name} {RESUME}") == 0
        assert f"already learned {name}" in capsys.readouterr().err
    assert Path("m").read_bytes() == before
    write("log.1.csv.gz", X[:700])  # rotated, with rows that came after the last run
    write("log.csv", X[700:800])
    assert run(f"cluster log.1.csv.gz log.csv {RESUME}") == 0
    assert same_model("m", learned(X[:800]))


def edited(rows, at):
    rows = rows.copy()
    rows[at, 1] += 0.001
    return rows


CHANGES = {
    "first cell": lambda rows: edited(rows, 0),
    "a cell in the middle": lambda rows: edited(rows, len(rows) // 2),
    "last cell, and grown": lambda rows: np.vstack([edited(rows, -1), X[2000:]]),
    "a third replaced": lambda rows: edited(rows, slice(len(rows) // 3, 2 * len(rows) // 3)),
    "first row deleted": lambda rows: rows[1:],
    "new rows on top": lambda rows: np.vstack([X[2000:], rows]),
    "a window that has moved on": lambda rows: np.vstack([rows[len(rows) // 3 :], X[3900:]]),
    "cut short": lambda rows: rows[:5],
}
TEMPLATES = X[np.random.default_rng(0).zipf(1.5, 4000) % 40]  # rows that repeat, as in logs


@pytest.mark.parametrize("rows", [X[:1000], X[:12], TEMPLATES[:1000]], ids=["many", "few", "logs"])
@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_a_file_that_has_changed_anywhere_is_refused(capsys, monkeypatch, kind, rows):
    monkeypatch.setattr(matching, "_LARGE_ARRAY_BYTES", 0)
    write(name := f"in.{kind}", rows)
    assert run(f"cluster {name} {RESUME}") == 0
    for change in CHANGES.values():
        write(name, change(rows))
        before = files()
        assert run(f"cluster {name} {RESUME}") == 1
        error = capsys.readouterr().err
        assert f"{name} has changed since" in error and "--if-changed skip" in error
        assert files() == before


def test_a_sorted_file_and_a_corrected_copy_are_refused(capsys):
    write("in.csv", X[:1000])
    assert run(f"cluster in.csv {RESUME}") == 0
    write("in.csv", X[np.argsort(X[:1100, 0])])
    write("fixed.csv", edited(X[:1000], 0))
    assert run(f"cluster in.csv {RESUME}") == run(f"cluster fixed.csv {RESUME}") == 1
    assert "fixed.csv is a changed copy of in.csv" in capsys.readouterr().err


@pytest.mark.parametrize("rows", [X[:1000], X[700:1200]], ids=["joined", "overlapping"])
def test_a_file_that_repeats_a_stretch_of_another_is_refused(capsys, rows):
    write("1.csv", X[:500])
    write("2.csv", X[500:1000])
    assert run(f"cluster 1.csv 2.csv {RESUME}") == 0
    write("3.csv", rows)
    assert run(f"cluster 3.csv {RESUME}") == 1
    assert "3.csv repeats rows that the model has learned from 2.csv" in capsys.readouterr().err
    assert run(f"cluster 3.csv {RESUME} --if-changed learn") == run(f"cluster 3.csv {RESUME}") == 0
    assert seen() == 1500


def test_days_that_begin_alike_and_share_some_rows_are_new():
    rng = np.random.default_rng(0)
    for day in range(8):
        common = X[3900 + rng.choice(100, 30, replace=False)]
        own = X[400 * day :][: rng.integers(150, 400)]
        write("today.csv", np.vstack([X[3890:3895], rng.permutation(np.vstack([common, own]))]))
        assert run(f"cluster today.csv {RESUME}") == 0


@pytest.mark.parametrize(("way", "first"), [("skip", 500), ("learn", 0)])
def test_the_ways_on_from_a_changed_file(way, first):
    write("in.csv", X[:500])
    assert run(f"cluster in.csv {RESUME}") == 0
    rows = edited(X[:700], 9)
    write("in.csv", rows[:600])
    assert run(f"cluster in.csv {RESUME} --if-changed {way}") == 0
    write("in.csv", rows)
    assert run(f"cluster in.csv {RESUME}") == 0
    assert same_model("m", learned(X[:500], rows[first:]))


@pytest.mark.parametrize("rows", [X, TEMPLATES], ids=["distinct", "logs"])
def test_new_rows_under_the_same_name_are_learned_and_the_record_stays_small(monkeypatch, rows):
    monkeypatch.setattr(progress, "SKETCHED_FILES", 2)
    sizes = []
    for day in np.split(rows, 10):
        write("today.csv", day)
        assert run(f"cluster today.csv {RESUME}") == 0
        sizes.append(len(json.dumps(model_file.load("m").progress)))
    assert max(np.diff(sizes)[2:]) < 300
    write("today.csv", rows[:400])
    assert run(f"cluster today.csv {RESUME}") == 0
    assert same_model("m", learned(rows))


def test_idle_days_are_told_apart_by_their_other_columns():
    for name, day in ("1.csv", 1), ("2.csv", 2), ("2.csv", 2), ("1.csv", 1):
        Path(name).write_text("day,a,b\n" + f"2024-01-0{day},0.5,0.5\n" * 50)
        assert run(f"cluster {name} {RESUME}") == 0
    assert seen() == 100
    Path("2.csv").write_text("day,a,b\n" + "2024-01-03,0.5,0.5\n" * 50)
    assert run(f"cluster 2.csv {RESUME}") == 1


@pytest.mark.parametrize(("rest", "status"), [("5.75\n1,2\n", 1), ("\n1,2\n", 0)])
def test_a_last_line_that_was_still_being_written(capsys, rest, status):
    text = csv(X[:100]) + "6.25,-1"
    Path("in.csv").write_text(text)
    assert run(f"cluster in.csv {RESUME}") == 0
    Path("in.csv").write_text(text + rest)
    assert run(f"cluster in.csv {RESUME}") == status
    assert ("had no line end" in capsys.readouterr().err) == bool(status)
    assert seen() == 102 - status


def test_a_file_that_is_mended_goes_on_and_a_half_learned_one_must_stay(capsys):
    command = f"cluster a.csv {RESUME} --checkpoint-every 500"
    Path("a.csv").write_text(csv(X[:2400]) + "1,oops\n")
    assert run(command) == 1
    assert 0 < seen() < 2400
    write("a.csv", X[3000:])
    assert run(command) == 1
    assert "a.csv has changed since the model learned its first" in capsys.readouterr().err
    write("a.csv", X[:2500])
    assert run(command) == 0
    assert same_model("m", learned(X[:2500]))


def test_a_file_that_changes_between_two_passes_is_refused(capsys, monkeypatch):
    write("in.csv", X[:500])
    assert run(f"cluster in.csv {RESUME}") == 0
    write("in.csv", X[:600])
    monkeypatch.setattr(
        "codas_gpu.cli.checkpoints.recorder.Recorder.announce", lambda _: write("in.csv", X[1:])
    )
    assert run(f"cluster in.csv {RESUME}") == 1
    assert "changed while it was being read" in capsys.readouterr().err and seen() == 500


def test_reclustering_and_learning_in_python_keep_the_record(capsys):
    write("in.csv", X[:500])
    assert run(f"cluster in.csv {RESUME}") == 0
    CODAS.load("m").recluster(link=1.8).save("m")
    assert run(f"cluster in.csv {RESUME}") == 0
    assert seen() == 500 and "Python" not in capsys.readouterr().err
    with pytest.warns(UserWarning, match="feature names"):
        CODAS.load("m").partial_fit(X[3000:3040]).save("m")
    write("in.csv", X[:600])
    assert run(f"cluster in.csv {RESUME}") == 0
    assert "learned 40 rows in Python" in capsys.readouterr().err
    expected = learned(X[:500]).recluster(link=1.8).partial_fit(X[3000:3040])
    assert same_model("m", expected.partial_fit(X[500:600]))


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("options", ["", FIXED], ids=["tuned", "fixed"])
@pytest.mark.parametrize(("taught", "status"), [(X[500:800], 1), (X[3000:3300], 0)])
def test_rows_that_python_has_taught_are_not_learned_again(capsys, options, taught, status):
    command = f"cluster in.csv {options} --model m --resume -o l.csv"
    write("in.csv", X[:500])
    assert run(command) == 0
    CODAS.load("m").partial_fit(taught).save("m")
    write("in.csv", X[:900])
    assert run(command) == status
    assert ("begin with the same ones" in capsys.readouterr().err) == bool(status)
    assert run(f"{command} --if-changed learn") == 0
    assert seen() == 1200


@pytest.mark.parametrize("labels", ["final", "arrival"])
@pytest.mark.parametrize("kind", FORMATS)
def test_an_empty_day_gives_an_empty_output_and_leaves_the_model(kind, labels):
    write(f"1.{kind}", X[:200])
    write(f"2.{kind}", X[:0])
    assert run(f"cluster 1.{kind} {RESUME}") == 0
    before = Path("m").read_bytes()
    assert run(f"cluster 2.{kind} {RESUME} --labels {labels}") == 0
    assert Path("l.csv").read_text() == "cluster\n" and Path("m").read_bytes() == before


def test_a_folder_of_parts_that_gains_one():
    os.mkdir("parts")
    for at, rows in enumerate(np.split(X[:600], 3)):
        parquet.write_table(pa.table({"a": rows[:, 0], "b": rows[:, 1]}), f"parts/{9 - at}.parquet")
        assert run(f"cluster parts {RESUME}") == 0
    assert same_model("m", learned(X[:600]))


def test_arrival_labels_of_a_grown_file_extend_their_output_or_start_another():
    expected = CODAS(0.6, 5, 1.5).partial_fit_predict(X[:900])
    for size, output in (300, "l.csv"), (600, "l.csv"), (600, "l.csv"), (900, "new.csv"):
        write("in.csv", X[:size])
        assert run(f"cluster in.csv {RESUME} --labels arrival -o {output}") == 0
    assert run(f"cluster in.csv {RESUME} --labels arrival") == 0  # with nothing to write
    assert np.array_equal(labels_in("l.csv"), expected[:600])
    assert np.array_equal(labels_in("new.csv"), expected[600:])


def stopped_whole_run(rows, options=""):
    write("in.csv", rows)
    with kills() as copies:
        assert run(f"cluster in.csv --model m --checkpoint-every 200 -o l.csv {options}") == 0
    restore(next(copy for copy in copies if "m" in copy))
    assert seen() == 200


@pytest.mark.parametrize("size", [600, 800], ids=["same", "grown"])
def test_a_stopped_run_over_a_whole_file_ends_as_fit(capsys, size):
    stopped_whole_run(X[:600])
    assert run("info m") == 0
    assert "will choose --min-samples, --link at the end of the input" in capsys.readouterr().out
    write("in.csv", X[:size])
    assert run("cluster in.csv --model m --resume -o l.csv") == 0
    assert ("starts over" in capsys.readouterr().err) == (size > 600)
    assert same_model("m", expected := CODAS().fit(X[:size]))
    assert np.array_equal(labels_in("l.csv"), expected.labels_)


def test_a_stopped_run_over_a_whole_file_can_go_on_as_a_stream():
    stopped_whole_run(X[:600])
    assert run("cluster in.csv --model m --resume --labels arrival -o l.csv") == 0
    assert seen() == 600 and labels_in("l.csv").max() >= 0


def save_as_version_1(name, rows, n_bytes=None, stage="done"):
    """A model of `rows`, with the record that version 1 kept of the file."""
    n_bytes = n_bytes or os.path.getsize(name)
    file = {"name": name, "rows": len(rows), "n_bytes": n_bytes}
    file |= {"head": version_1._digest(name, min(n_bytes, 2**16))}
    file |= {"digest": version_1._digest(name, n_bytes), "finished": stage == "done"}
    record = {"files": [file | {"unwritten": 0}], "stage": stage, "renumber": False}
    model_file.save(learned(rows).snapshot()._replace(progress=record), "m")


def test_the_released_fixture_knows_its_file():
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "version-1.codas", "m")
    rows = np.vstack([datasets.mixed(1500)[0], X[:200]])
    for size in 1500, 1700:
        Path("mixed.csv").write_text(csv(rows[:size], "x,y\n"), newline="")
        assert run("cluster mixed.csv --model m --resume -o l.csv") == 0
        assert seen() == size


@pytest.mark.parametrize("stage", ["done", "learning"])
@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_a_version_1_record_is_migrated(kind, stage):
    write(name := f"in.{kind}", X[:2500])
    save_as_version_1(name, X[: 2500 if stage == "done" else 700], stage=stage)
    for size in 2500, 2600:
        write(name, X[:size])
        assert run(f"cluster {name} {RESUME}") == 0
    assert same_model("m", learned(X[:2600]))


def test_what_a_version_1_record_cannot_vouch_for_is_refused():
    write("in.npy", X[:500])
    save_as_version_1("in.npy", X[:500])
    write("in.npy", X[:600])
    assert run(f"cluster in.npy {RESUME}") == 1
    assert run(f"cluster in.npy {RESUME} --if-changed skip") == 0
    assert same_model("m", learned(X[:600]))

    Path("in.csv").write_text(csv(X[:100]) + "6.25,-1")
    save_as_version_1("in.csv", X[:101])
    Path("in.csv").write_text(csv(X[:100]) + "6.25,-15.75\n")
    assert run(f"cluster in.csv {RESUME}") == 1


@pytest.mark.parametrize(
    "record", [{"files": 3}, {"seen": -1}, {"files": [{"name": "a", "head": "xyz"}]}, {"stage": 1}]
)
def test_a_damaged_record_is_refused(capsys, record):
    model_file.save(learned(X[:9]).snapshot()._replace(progress=record), "m")
    assert run("info m") == 1
    assert "m is a damaged model" in capsys.readouterr().err


def test_a_fingerprint_is_the_same_however_the_rows_are_cut_and_in_every_release():
    Path("in.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2.5\n,1\n-3,0\n" + b"7,1e-3\n" * 40))
    (chunk,) = Stream(["in.csv.gz"], Options(skip_invalid=True)).chunks()
    records = []
    for step in 1, 7, 43:
        fingerprint, file = Fingerprint(), progress.LearnedFile("in")
        for start in range(0, 43, step):
            fingerprint.add(chunk.part(start, start + step))
        file.update(fingerprint)
        records.append(file)
    assert records[0] == records[1] == records[2]
    assert file.digest == "a76b6854aeb121ec669185f69c24d98b"
    assert (file.head[:16], file.run_sketch[-16:]) == ("cd074b4860c673e5", "de4145d257c5ed93")

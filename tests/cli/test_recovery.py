"""Kills, signals, live pipes, full disks and second writers."""

import errno
import gzip
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from codas_gpu import CODAS
from codas_gpu.cli import learning, main
from codas_gpu.model import model_file
from codas_gpu.model.model import Model
from codas_gpu.runtime import writer_lock
from tests.cli.running import (
    FIXED,
    X,
    csv,
    files,
    folder,  # noqa: F401
    kills,
    labels_in,
    piped,
    restore,
    run,
    same_model,
    seen,
)

COMMAND = [sys.executable, "-m", "codas_gpu"]
JOBS = {
    "final": "--half-life 1500 -o l.csv",
    "arrival": "--radius 0.6 --labels arrival -o l.parquet",
}


@pytest.fixture(autouse=True)
def inputs(folder):  # noqa: F811
    Path("a.csv").write_text(csv(X[:1200]))
    np.save("b.npy", X[1200:1500])
    Path("c.csv.gz").write_bytes(gzip.compress(csv(X[1500:1800], "a,b\n1,2\nn/a,1\n").encode()))


def job(name, every):
    return f"cluster a.csv b.npy c.csv.gz --skip-invalid {JOBS[name]} --model m {every}"


def fixed():
    return CODAS(0.6, 5, 1.5)


@pytest.mark.parametrize(
    ("name", "first"), [("final", ""), ("final", "--resume"), ("arrival", "--resume")]
)
def test_a_run_that_dies_at_any_write_resumes_to_the_same_files(name, first):
    command = job(name, "--checkpoint-every 600")
    with kills() as copies:
        assert run(f"{command} {first}") == 0
    unbroken = files()
    crashes = [copy for at, copy in enumerate(copies) if at and copy != copies[at - 1]]
    assert len(unbroken) == 5 and len(crashes) >= 9
    for crash in crashes:
        restore(crash)
        assert run(command + " --resume" * bool(first or "m" in crash)) == 0
        assert {
            k: v for k, v in files().items() if first or "m" in crash or k[0] != "."
        } == unbroken


@pytest.mark.parametrize("name", JOBS)
def test_a_process_killed_at_random_moments_resumes_to_the_same_files(name):
    start, command = files(), job(name, "--checkpoint-every 10 --resume").split()
    assert main(job(name, "--resume").split()) == 0
    unbroken = files()
    restore(start)
    rng, interrupted = random.Random(name), False
    for _ in range(2):
        # Each kill follows a random number of checkpoints, so that none is spent on start-up.
        checkpoints, last = rng.randrange(1, 30), None
        with subprocess.Popen([*COMMAND, *command], stderr=subprocess.DEVNULL) as process:
            while checkpoints and process.poll() is None:
                time.sleep(rng.uniform(0, 0.004))
                now = os.path.exists("m") and os.stat("m").st_mtime_ns
                checkpoints, last = checkpoints - (last is not None and now != last), now
            process.kill()
        interrupted |= "interrupted" in model_file.load("m").progress
    assert interrupted
    assert main(job(name, "--resume").split()) == 0
    assert files() == unbroken


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_takes_a_checkpoint(monkeypatch, number):
    command, learn = "cluster a.csv --radius 0.6 --model m -o l.csv", Model.learn

    def signalled(model, *arguments, **options):
        if model.seen:
            signal.raise_signal(number)
        return learn(model, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Model, "learn", signalled)
        assert run(command) == 128 + number
    assert 0 < seen() < 1200 and not os.path.exists("l.csv")
    assert run(f"{command} --resume") == 0
    assert np.array_equal(labels_in("l.csv"), CODAS(0.6).fit_predict(X[:1200]))


def test_a_full_disk_leaves_the_last_good_checkpoint(monkeypatch, capsys):
    command, save = f"cluster a.csv {FIXED} --model m --checkpoint-every 500 --resume", np.save

    def full_once_saved(*arguments, **options):
        if os.path.exists("m"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(*arguments, **options)

    before = set(files())
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", full_once_saved)
        assert run(command) == 1
    assert "m: No space left on device" in capsys.readouterr().err
    assert same_model("m", fixed().partial_fit(X[:500])) and set(files()) == before | {"m"}
    assert run(command) == 0
    assert same_model("m", fixed().partial_fit(X[:1200]))


def test_a_second_writer_is_refused_while_a_command_runs(monkeypatch, capsys):
    monkeypatch.setattr(writer_lock, "WAIT_SECONDS", 0)
    assert run(f"cluster b.npy {FIXED} --model m -o l.csv") == 0
    attempts = ["cluster b.npy --model m --resume", "recluster m --link 2"]
    with subprocess.Popen(
        [*COMMAND, "cluster", "-", "--model=m", "--resume", "-q"],
        **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        text=True,
    ) as process:
        assert any("m holds 0 rows from pipes" in line for line in process.stderr)
        assert [run(attempt) for attempt in attempts] == [1, 1]
        assert capsys.readouterr().err.count("m: Another process is writing this model") == 2
        with pytest.raises(BlockingIOError):
            CODAS.load("m").save("m")
        process.communicate(csv(X[:50]))
    assert seen() == 350


def test_a_pipe_is_tuned_as_it_arrives():
    assert piped("cluster pipe -o l.csv", csv(X[:600])) == 0
    assert np.array_equal(labels_in("l.csv"), CODAS().partial_fit_predict(X[:600]))


def test_a_pipe_keeps_all_that_came_before_a_bad_row_and_goes_on_from_there(capsys):
    command = f"cluster pipe {FIXED} --model m --resume -o l.csv"
    assert piped(command, csv(X[:1234]) + "oops,1\n" + csv(X[1234:1300], header="")) == 1
    assert "row 1236, column 'a'" in capsys.readouterr().err
    assert piped(command, csv(X[1234:])) == 0
    assert "m holds 1,234 rows" in capsys.readouterr().err
    assert np.array_equal(labels_in("l.csv"), (expected := fixed()).partial_fit_predict(X))
    assert same_model("m", expected)


def test_a_pipe_keeps_the_labels_of_all_rows_before_the_limit():
    command = f"cluster pipe {FIXED} --model m --resume -o l.csv --max-micro-clusters"
    assert piped(f"{command} 50", csv(X[:600])) == 1
    assert 50 <= seen() == len(labels_in("l.csv")) < 600
    assert piped(f"{command} 5000", csv(X[seen() : 600])) == 0
    assert np.array_equal(labels_in("l.csv"), fixed().partial_fit_predict(X[:600]))


def test_a_killed_pipe_goes_on_from_the_row_that_the_model_names(capsys):
    """Faulty rows count towards that row, and the output has each row once."""
    rows = X[:500].copy()
    rows[15::10, 0] = np.nan
    command = f"cluster pipe {FIXED} --skip-invalid --model m --resume -o l.csv --json s.json"
    with kills() as copies:
        assert piped(f"{command} --checkpoint-every 150", csv(rows)) == 0
    unbroken, starts = files(), set()
    for crash in copies:
        restore(crash)
        start = model_file.load("m").progress.get("piped", 0) if "m" in crash else 0
        starts.add(start)
        assert piped(command, csv(rows[start:])) == 0
        assert (f"m holds {start} rows" in capsys.readouterr().err) == ("m" in crash)
        assert all(files()[name] == unbroken[name] for name in ("m", "l.csv"))
    assert len(labels_in("l.csv")) == json.loads(Path("s.json").read_text())["piped_rows"] == 500
    assert starts == {0, 165, 332, 499, 500}


def test_an_output_that_was_replaced_after_a_kill_is_not_cut():
    command = f"cluster pipe {FIXED} --model m --resume -o l.csv --checkpoint-every 100"
    with kills() as copies:
        assert piped(command, csv(X[:150])) == 0
    restore(next(copy for copy in copies if len(copy.get("l.csv", b"").split()) == 151))
    Path("l.csv").write_text("cluster\n" + "7777\n" * 200)
    assert piped(command, csv(X[100:150])) == 0
    assert len(labels_in("l.csv")) == 250


def test_labels_that_a_kill_has_lost_are_owned_up_to(capsys):
    command = f"cluster pipe {FIXED} --model m --resume -o l.npy --checkpoint-every 100"
    with kills() as copies:
        assert piped(command, csv(X[:150])) == 0
    restore(next(copy for copy in copies if "m" in copy))
    assert piped(command, csv(X[100:150])) == 0
    assert "the labels of the last 100 rows are lost" in capsys.readouterr().err


def test_a_burst_is_saved_while_the_pipe_is_silent(monkeypatch):
    monkeypatch.setattr(learning, "PIPE_CHECKPOINT_SECONDS", 0.5)
    saved = []

    def burst_and_wait(pipe):
        print(csv(X[:300]), end="", file=pipe, flush=True)
        for _ in range(12_000):
            if os.path.exists("m") and seen() == 300:
                return saved.append(300)
            time.sleep(0.01)

    assert piped(f"cluster pipe {FIXED} --model m", burst_and_wait) == 0
    assert saved == [300]


@pytest.mark.parametrize("end", ["signal", "closed output"])
def test_a_slow_pipe_gets_each_label_before_it_sends_the_next_row(end):
    model = CODAS()
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*COMMAND, "cluster", "-", "--model=m", "-q"]
    with subprocess.Popen(command, **pipes, text=True, bufsize=1) as process:
        watchdog = threading.Timer(240, process.kill)
        watchdog.start()
        try:
            process.stdin.write("name,a,b\n")
            for at, label in enumerate(model.partial_fit_predict(X[:30])):
                process.stdin.write(f"n{at},{csv(X[at : at + 1], header='')}")
                assert at or process.stdout.readline() == "name,cluster\n"
                assert process.stdout.readline() == f"n{at},{label}\n"
            if end == "signal":
                process.terminate()
            else:
                process.stdout.close()
                process.stdin.write("last,0,0\n")
                model.partial_fit([[0, 0]])
            status = process.wait()  # with its input still open
        finally:
            watchdog.cancel()
            process.kill()
        said = [line for line in process.stderr if not line.startswith("Compiling")]
    saved = ["Saved m, which holds 30 rows from pipes; --resume goes on.\n"]
    assert (status, said) == ((143, saved) if end == "signal" else (141, []))
    assert same_model("m", model)

"""Checkpoints, signals, live pipes and full disks."""

import errno
import gzip
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from codas_gpu.cli import main
from codas_gpu.cli.tables import lines
from codas_gpu.model import model_file
from codas_gpu.model.model import Model

X = datasets.spiral(4000)[0]
COMMAND = [sys.executable, "-m", "codas_gpu"]


def csv(rows, header="a,b\n"):
    return header + "".join(f"{a!r},{b!r}\n" for a, b in rows.tolist())


def run(command):
    return main(command.split())


def labels_in(path):
    return np.loadtxt(path, int, skiprows=1, ndmin=1)


def same_model(path, expected):
    saved = model_file.load(path).state
    return all(map(np.array_equal, saved, expected._model.snapshot().state))


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def restore(saved):
    for path in Path().iterdir():
        path.unlink()
    for name, content in saved.items():
        Path(name).write_bytes(content)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lines, "HEAD_BYTES", 20_000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 20_000)
    Path("a.csv").write_text(csv(X[:2500]))
    np.save("b.npy", X[2500:3200])
    Path("c.csv.gz").write_bytes(gzip.compress(csv(X[3200:], "a,b\nn/a,1\n").encode()))


JOBS = {
    "final": "--half-life 1500 -o l.csv",
    "arrival": "--radius 0.6 --labels arrival -o l.parquet",
}


def job(name, every):
    inputs = "a.csv b.npy c.csv.gz --skip-invalid"
    return f"cluster {inputs} {JOBS[name]} --model m --checkpoint-every {every} --resume"


@pytest.mark.parametrize("name", JOBS)
def test_a_run_that_dies_at_any_write_resumes_to_the_same_files(monkeypatch, name):
    """A copy of the folder, before and after each file is put in place, is what a crash leaves."""
    crashes, replace = [], os.replace

    def copying(*paths):
        crashes.append(files())
        replace(*paths)
        crashes.append(files())

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copying)
        assert run(job(name, 800)) == 0
    unbroken = files()
    assert len(unbroken) == 5 and len(crashes) == 2 * (5 + 3)
    for crash in crashes:
        restore(crash)
        assert run(job(name, 800)) == 0
        assert files() == unbroken


@pytest.mark.parametrize("name", JOBS)
def test_a_process_killed_at_random_moments_resumes_to_the_same_files(name):
    start, command = files(), job(name, 20).split()
    assert main(command) == 0
    unbroken = files()
    restore(start)
    rng, stages = random.Random(name), set()
    for _ in range(3):
        # Each kill follows a random number of checkpoints, so that none is spent on start-up.
        checkpoints, last = rng.randrange(1, 40), None
        with subprocess.Popen([*COMMAND, *command], stderr=subprocess.DEVNULL) as process:
            while checkpoints and process.poll() is None:
                time.sleep(rng.uniform(0, 0.004))
                now = os.path.exists("m") and os.stat("m").st_mtime_ns
                checkpoints, last = checkpoints - (last is not None and now != last), now
            process.kill()
        stages.add(model_file.load_with_progress("m")[1]["stage"])
    assert "learning" in stages
    assert main(command) == 0
    assert files() == unbroken


def test_finished_input_is_not_learned_again_and_new_input_continues(capsys):
    options = "--radius 0.6 --model m --resume -o l.csv"
    expected = CODAS(0.6).fit(X[:2500])
    assert run(f"cluster a.csv {options}") == 0
    shutil.move("a.csv", "moved.csv")
    assert run(f"cluster moved.csv b.npy {options}") == 0
    assert "already learned moved.csv" in capsys.readouterr().err
    assert same_model("m", expected.partial_fit(X[2500:3200]))  # and is not renumbered
    assert np.array_equal(labels_in("l.csv"), expected.predict(X[:3200]))

    with open("moved.csv", "a") as file:
        file.write(csv(X[3200:3500], header=""))
    assert run(f"cluster moved.csv {options} --labels arrival") == 0
    assert np.array_equal(labels_in("l.csv"), expected.partial_fit_predict(X[3200:3500]))

    Path("moved.csv").write_text(csv(X[3500:]))
    assert run(f"cluster moved.csv {options}") == 0
    assert same_model("m", expected.partial_fit(X[3500:]))


def test_a_file_that_is_mended_goes_on_and_one_that_is_changed_is_refused(capsys):
    command = "cluster a.csv --radius 0.6 --model m --checkpoint-every 500 --resume -o l.csv"
    Path("a.csv").write_text(csv(X[:2400]) + "1,oops\n")
    assert run(command) == 1
    assert 0 < CODAS.load("m").n_samples_seen_ < 2400
    Path("a.csv").write_text(csv(X[1:2400]))
    assert run(command) == 1
    assert "a.csv has changed since the model learned its first" in capsys.readouterr().err
    Path("a.csv").write_text(csv(X[:2500]))
    assert run(command) == 0
    assert same_model("m", CODAS(0.6).fit(X[:2500]))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_takes_a_checkpoint(monkeypatch, number):
    command, learn = "cluster a.csv --radius 0.6 --model m --resume -o l.csv", Model.learn

    def signalled(model, rows):
        if model.seen:
            signal.raise_signal(number)
        return learn(model, rows)

    with monkeypatch.context() as patch:
        patch.setattr(Model, "learn", signalled)
        assert run(command) == 128 + number
    assert 0 < CODAS.load("m").n_samples_seen_ < 2500 and not os.path.exists("l.csv")
    assert run(command) == 0
    assert np.array_equal(labels_in("l.csv"), CODAS(0.6).fit_predict(X[:2500]))


def test_a_full_disk_leaves_the_last_good_checkpoint(monkeypatch, capsys):
    command, save = "cluster a.csv --radius 0.6 --model m --checkpoint-every 500 --resume", np.save

    def full_once_saved(*arguments, **options):
        if os.path.exists("m"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(*arguments, **options)

    before = set(files())
    with monkeypatch.context() as patch:
        patch.setattr(np, "save", full_once_saved)
        assert run(command) == 1
    assert "m: No space left on device" in capsys.readouterr().err
    assert same_model("m", CODAS(0.6).partial_fit(X[:500])) and set(files()) == before | {"m"}
    assert run(command) == 0
    assert same_model("m", CODAS(0.6).fit(X[:2500]))


def piped(command, text):
    """Run on a named pipe, in this process."""
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=[text], daemon=True).start()
    status = run(command)
    os.remove("pipe")
    return status


def test_a_pipe_calibrates_on_its_head(capsys):
    assert piped("cluster pipe -o l.csv", csv(X)) == 0
    assert "Waiting for 2,000 rows" in capsys.readouterr().err
    model = CODAS()
    expected = [model.partial_fit_predict(rows) for rows in np.split(X, [2000])]
    assert np.array_equal(labels_in("l.csv"), np.concatenate(expected))


def test_a_pipe_keeps_all_that_came_before_a_bad_row_and_goes_on_from_there(capsys):
    command = "cluster pipe --radius 0.6 --model m --resume -o l.csv"
    assert piped(command, csv(X[:1234]) + "oops,1\n" + csv(X[1234:1300], header="")) == 1
    assert "row 1236, column 'a'" in capsys.readouterr().err
    assert piped(command, csv(X[1234:])) == 0
    assert "m holds 1,234 rows" in capsys.readouterr().err
    expected = CODAS(0.6)
    assert np.array_equal(labels_in("l.csv"), expected.partial_fit_predict(X))
    assert same_model("m", expected)


@pytest.mark.parametrize("end", ["signal", "closed output"])
def test_a_slow_pipe_gets_each_label_before_it_sends_the_next_row(end):
    model = CODAS(3.0, 2)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*COMMAND, "cluster", "-", "--radius=3", "--min-samples=2", "--model=m", "-q"]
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
    saved = ["Saved m, which holds 30 rows; --resume goes on.\n"]
    assert (status, said) == ((143, saved) if end == "signal" else (141, []))
    assert same_model("m", model)

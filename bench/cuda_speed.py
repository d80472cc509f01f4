"""Tests and times the CUDA backend on a card, from a checkout that need not be installed.

    python bench/cuda_speed.py

It needs CuPy, pytest and the package's main dependencies, and no network. Each stage is a process
with its own share of the time, so one that fails or hangs does not stop the others. Its output is
written to a file as it comes, and its verdict to `summary.txt`. The exit status is 1 if any stage
fails. A missed speed target is reported, and is no failure.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[1]
STREAMS = ("blobs-768", "blobs-128", "hard", "skewed", "half-life")  # of cuda_stream.py
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")


class Stage(NamedTuple):
    name: str
    share: float  # of the time. What a stage leaves unused goes to the later ones
    command: Sequence[str] | None  # None if the tool for it is absent


def stages(emulated: bool) -> list[Stage]:
    speed = [sys.executable, "bench/cuda_stream.py", *["--emulated"] * emulated]
    pytest = [sys.executable, "-m", "pytest", "-q", "-m", "not gpu" if emulated else "gpu"]
    few_tests = [*pytest, "tests/backends/cuda/test_contract.py", "-k", "sheet or ties or 0"]
    folders = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    sanitizer = shutil.which("compute-sanitizer", path=folders)

    def sanitized(tool: str) -> Stage:
        options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"]
        return Stage(tool, 1, [sanitizer, *options, *few_tests] if sanitizer else None)

    return [
        Stage("start", 4, [*speed, "start"]),
        *(Stage(name, 1.5, [*speed, name]) for name in STREAMS),
        *map(sanitized, SANITIZER_TOOLS),
        Stage("tests", 4, few_tests if emulated else [*pytest, "--continue-on-collection-errors"]),
    ]


def lay_out(folder: Path) -> None:
    """Copy the checkout to `folder` as pip would install it: pip may need a network for that."""
    no_caches = shutil.ignore_patterns("*.pyc")
    for name in ("codas_gpu", "bench", "docs", "tests"):
        shutil.copytree(CHECKOUT / name, folder / name, ignore=no_caches)
    shutil.copytree(CHECKOUT / "reference", folder / "codas_gpu" / "reference", ignore=no_caches)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / name, folder)
    version = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    record = folder / f"codas_gpu-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: codas-gpu\nVersion: {version}\n"
    )


def run(command: Sequence[str], folder: Path, log: Path, seconds: float) -> str:
    """Run a stage with its output going to `log`, and return its verdict."""
    environment = {"NUMBA_CACHE_DIR": str(CHECKOUT / "build" / "compiled"), **os.environ}
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    environment.update(PYTHONPATH=paths, PYTHONUNBUFFERED="1", CODAS_REQUIRE_GPU="1")
    environment.update(PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")  # the host's own plugins may be broken
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output, process_group=0
        )
    try:
        status = process.wait(seconds)
    except subprocess.TimeoutExpired:
        return "FAILED: out of time"
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)  # the sanitizer has a child of its own
            process.wait()
    return f"FAILED: exit status {status}" if status else "passed"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--output", type=Path, default=CHECKOUT / "build" / "cuda", help="the folder for results")
    add("--seconds", type=float, default=470, help="for all the stages together")
    add("--only", nargs="+", choices=[stage.name for stage in stages(False)], metavar="STAGE")
    add("--emulated", action="store_true", help="rehearse in the emulator, at a small size")
    options = parser.parse_args(arguments)
    deadline, failed = time.monotonic() + options.seconds, False
    chosen = [x for x in stages(options.emulated) if not options.only or x.name in options.only]
    options.output.mkdir(parents=True, exist_ok=True)
    summary = options.output / "summary.txt"
    summary.write_text("")
    with tempfile.TemporaryDirectory() as folder:
        lay_out(Path(folder))
        for number, (name, share, command) in enumerate(chosen):
            start, log = time.monotonic(), options.output / f"{name}.txt"
            verdict = "not run: there is no compute-sanitizer"
            if command:
                shares = sum(stage.share for stage in chosen[number:] if stage.command)
                verdict = run(command, Path(folder), log, (deadline - start) * share / shares)
                print(f"\n## {name}\n\n{log.read_text('utf-8', 'replace')}", flush=True)
            failed |= verdict.startswith("FAILED")
            with summary.open("a") as lines:
                print(f"{name:10} {time.monotonic() - start:4.0f} s  {verdict}", file=lines)
    print(f"\n{summary.read_text()}\nThe results are in {options.output}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

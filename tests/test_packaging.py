"""Builds and installs the project away from the checkout, with no network, and runs it there."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution

import numpy as np
import pytest
from packaging.requirements import Requirement

from codas_gpu import CODAS, datasets
from tests.documents import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("packaging")


@pytest.fixture(scope="module")
def source(scratch):
    """A git repository of what a build reads, as the files are now."""
    folder = scratch / "source"
    for name in "codas_gpu", "reference":
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(ROOT / name, folder)
    settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    plain = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for command in ["init"], ["add", "."], ["commit", "-m", "All"]:
        run(*git, *command, cwd=folder, env=plain)
    return folder


@pytest.fixture(scope="module")
def wheel(scratch, source):
    """Built from the source distribution, which is thereby checked too."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", scratch, source, cwd=scratch)
    (path,) = scratch.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def dependencies(scratch):
    """A folder of links to what a plain install brings, and to nothing else."""
    (folder := scratch / "dependencies").mkdir()
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    while wanted:
        requirement = Requirement(wanted.pop())
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            package = distribution(requirement.name)
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (folder / name).exists():
                    (folder / name).symlink_to(package.locate_file(name))
            wanted += package.requires or []
    return folder


def test_the_wheel_holds_the_whole_package_under_one_name(source, wheel):
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    expected = {f"codas_gpu/{name}" for name in files(source / "codas_gpu")}
    expected |= {f"codas_gpu/reference/{name}" for name in files(source / "reference")}
    assert shipped == expected
    assert "codas_gpu/py.typed" in shipped and any(name.endswith(".cu") for name in shipped)


@pytest.fixture(params=["wheel", "git URL"])
def installed(request, scratch, source, wheel):
    """A read-only install. Both have one path and one date, so that they compile only once."""
    folder = scratch / "installed"
    origin = wheel if request.param == "wheel" else f"git+{source.as_uri()}"
    options = "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--no-cache-dir"
    run(sys.executable, "-m", "pip", "install", *options, "--target", folder, origin, cwd=scratch)
    for path in folder.rglob("*.py"):
        os.utime(path, (1e9, 1e9))
    run("chmod", "-R", "a-w", folder)
    yield folder
    run("chmod", "-R", "u+w", folder)
    shutil.rmtree(folder)


def test_an_install_clusters_and_benchmarks(installed, dependencies, scratch, tmp_path):
    environment = {
        "PYTHONPATH": os.pathsep.join(map(str, [installed, dependencies])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HOME": str(scratch / "home"),
    }

    def codas_gpu(arguments):
        # With -S, Python sees neither this environment's packages nor the checkout.
        command = sys.executable, "-S", installed / "bin" / "codas-gpu", *arguments.split()
        return run(*command, cwd=tmp_path, env=environment)

    before, X = files(installed), datasets.gaussian(1000)[0]
    np.savetxt(tmp_path / "in.csv", X, delimiter=",")
    codas_gpu("cluster in.csv --radius 0.9 --output out.npy --model m.codas --plot out.png")
    assert np.array_equal(np.load(tmp_path / "out.npy"), CODAS(0.9).fit_predict(X))
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
    assert "cpu" in codas_gpu("bench --samples 2000 --features 2 --micro-clusters 20")
    assert files(installed) == before  # root may write to a read-only folder, but must not need to

"""The commands, called in this process."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from importlib.metadata import version

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from rich.console import Console
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from codas_gpu import CODAS, datasets
from codas_gpu.backends import cuda
from codas_gpu.cli import console, main
from codas_gpu.cli.tables import feature_rows, lines, npy
from codas_gpu.errors import BackendError
from codas_gpu.model.model_file.contents import differences
from tests.shared_data import data_file

X, Y = datasets.spiral(3000)
GIVEN = "--radius 0.7 --min-samples 4 --link 1.5"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A folder with the spiral in it, which is read in many blocks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lines, "HEAD_BYTES", 20_000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(npy, "_MOST_ROWS", 700)
    np.save("x.npy", X)
    write_csv("x.csv", ["name", "a", "b"], ([f"n{at}", *row] for at, row in enumerate(X.tolist())))
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr()

    return run


def write_csv(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def read_csv(text, delimiter=","):
    header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


def labels_in(text):
    return np.array(read_csv(text)["cluster"], int)


@pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")
@pytest.mark.parametrize("input", ["x.csv", "x.npy"])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"radius": 0.7, "min_samples": 4, "link": 1.2, "alpha": 0.8},
        {"radius": 0.15, "scale": "standard", "half_life": 1000},
    ],
)
def test_a_file_gets_the_labels_and_the_model_of_fit(run, input, parameters):
    options = " ".join(f"--{k.replace('_', '-')} {v}" for k, v in parameters.items())
    out, _ = run(f"cluster {input} {options} --model m")
    expected = CODAS(**parameters).fit(X)
    assert np.array_equal(labels_in(out), expected.labels_)
    assert np.array_equal(CODAS.load("m").micro_centers_, expected.micro_centers_)
    assert np.array_equal(CODAS.load("m").micro_labels_, expected.micro_labels_)


def test_every_output_has_a_row_for_each_row_in_order(run, folder):
    expected, names = CODAS(0.7, 4, 1.5).fit_predict(X).tolist(), [f"n{at}" for at in range(3000)]
    for name in ("l.csv", "l.tsv", "l.parquet", "l.npy"):
        assert run(f"cluster x.csv {GIVEN} --output {name}").out == ""
    texts = {"name": names, "cluster": list(map(str, expected))}
    assert read_csv((folder / "l.csv").read_text()) == texts
    assert read_csv((folder / "l.tsv").read_text(), "\t") == texts
    assert pq.read_table("l.parquet").to_pydict() == {"name": names, "cluster": expected}
    assert np.load("l.npy").tolist() == expected


def test_several_files_are_one_stream(run):
    write_csv("more.csv", ["B", "A"], X[:500, ::-1].tolist())
    out, _ = run("cluster x.csv more.csv x.npy")
    assert np.array_equal(labels_in(out), CODAS().fit_predict(np.vstack([X, X[:500], X])))


@pytest.mark.parametrize("saving", ["", "--model m --checkpoint-every 450"])
def test_arrival_labels_and_resolving_them(run, folder, saving):
    model = CODAS(0.7, 4, 1.5)
    arrival = model.partial_fit_predict(X)
    run(f"cluster x.csv {GIVEN} --labels arrival -o l.csv {saving}")
    assert np.array_equal(labels_in((folder / "l.csv").read_text()), arrival)
    if not saving:
        model.save("m")
    resolved = read_csv(run("resolve m l.csv").out)
    assert resolved["cluster"] == list(map(str, model.resolve(arrival))) != list(map(str, arrival))
    assert resolved["name"][-1] == "n2999"
    np.save("l.npy", arrival)
    run("resolve m l.npy -o r.npy")
    assert np.array_equal(np.load("r.npy"), model.resolve(arrival))
    np.save("half.npy", [0.5])
    assert "0.5 is not a cluster" in run("resolve m half.npy", 1).err


def test_the_summary_names_the_columns_and_measures_against_the_truth(run, folder):
    rows = [[at, "2024-01-01", *X[at], f"class {Y[at]}"] for at in range(3000)]
    write_csv("t.csv", ["id", "day", "a", "b", "kind"], rows)
    out, err = run(f"cluster t.csv {GIVEN} --truth kind --json s.json")
    summary, labels = json.loads((folder / "s.json").read_text()), labels_in(out)
    assert list(read_csv(out)) == ["id", "day", "kind", "cluster"]
    assert "2: a, b" in err and "id (an identifier), day (text), kind (the truth)" in err
    assert summary["features"] == ["a", "b"] and list(summary["left_out"]) == ["id", "day", "kind"]
    assert (summary["rows"], summary["noise_rows"]) == (3000, np.sum(labels < 0))
    assert summary["measures"]["ari"] == pytest.approx(adjusted_rand_score(Y, labels))
    assert summary["measures"]["ami"] == pytest.approx(adjusted_mutual_info_score(Y, labels))
    assert run(f"cluster t.csv {GIVEN} --truth kind --quiet").err == ""


def test_an_invalid_row_stops_the_run_or_is_labelled_noise(run, folder):
    rows = X.tolist()
    rows[2500][1], rows[7] = "#DIV/0!", [1.5]
    write_csv("bad.csv", ["a", "b"], rows)
    (folder / "l.csv").write_text("earlier")
    assert "bad.csv, row 9: the row is short" in run("cluster bad.csv -o l.csv --model m", 1).err
    assert (folder / "l.csv").read_text() == "earlier" and not (folder / "m").exists()
    out, err = run("cluster bad.csv --skip-invalid")
    expected = np.full(3000, -1)
    valid = np.delete(np.arange(3000), [7, 2500])
    expected[valid] = CODAS().fit_predict(X[valid])
    assert np.array_equal(labels_in(out), expected)
    assert "3,000, of which 2 invalid" in err and "bad.csv, row 9: the row is short" in err


def test_carried_text_stays_text(run):
    texts = ["=1+1", " @cmd", "+A1", "-2+3", "-1.5", "a;=b", "\x1b[31mred\x9b", 'a,"b"\nc', "é"]
    name = "=[bold]\x1b]0;x\x07"
    write_csv("t.csv", [name, "cluster", "x"], [[text, "old", 1.0] for text in texts])
    out, err = run("cluster t.csv --radius 1")
    assert read_csv(out) == {
        r"'=[bold]\x1b]0;x\x07": [
            *("'=1+1", "' @cmd", "'+A1", "'-2+3", "-1.5", "a;=b"),
            *(r"\x1b[31mred\x9b", 'a,"b"\nc', "é"),
        ],
        "input_cluster": ["old"] * 9,
        "cluster": ["0"] * 9,
    }
    assert '"a;=b"' in out and r"=[bold]\x1b]0;x\x07 (text)" in err and "\x1b" not in out + err
    run("cluster t.csv --radius 1 -o t.parquet")
    assert pq.read_table("t.parquet")[name].to_pylist() == texts


def test_parquet_columns_of_any_type_are_carried(run):
    others = {
        "day": pa.array([1, None], pa.date32()),
        "time": pa.array([1, 2], pa.timestamp("ms", "UTC")),
        "kind": pa.array(["=a", "b"]).dictionary_encode(),
        "blob": pa.array([b"\xff", b"a"]),
        "tags": pa.array([["a", "b"], None]),
        "place": pa.array([{"city": "Oslo"}, None]),
        "long": pa.array(["a", None], pa.large_string()),
        "nothing": pa.nulls(2),
    }
    price = pa.array([Decimal("0.1"), Decimal("7.7")])
    pq.write_table(pa.table({**others, "price": price}), "t.parquet")
    run("cluster t.parquet --radius 1 -o l.parquet --model m")
    assert pq.read_table("l.parquet").drop_columns("cluster") == pa.table(others)
    assert CODAS.load("m").micro_centers_.tolist() == [[0.1], [7.7]]
    table = read_csv(run("cluster t.parquet --radius 1").out)
    assert table["day"] == ["1970-01-02", ""] and table["kind"] == ["'=a", "b"]
    assert table["tags"] == ['["a", "b"]', ""] and table["place"][0] == '{"city": "Oslo"}'


def test_a_value_that_scaling_takes_out_of_range_is_named(run):
    CODAS(0.2, scale="standard").fit(X / 1000).save("m")
    np.save("far.npy", np.vstack([X, [0, 1e99]]))
    assert "far.npy, row 3001, feature 2: scaled" in run("predict m far.npy", 1).err


def test_a_terminal_sees_the_run_live(run, monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(console, "_errors", Console(file=screen, force_terminal=True, width=120))
    run(f"cluster x.npy {GIVEN} -o l.npy")
    model = CODAS(0.7, 4, 1.5).fit(X)
    sizes = f"{len(model.micro_counts_):,} micro-clusters, {model.n_clusters_} clusters"
    assert f" a second, {sizes}, {np.mean(model.labels_ < 0):.1%} noise" in screen.getvalue()


def test_predict_matches_columns_by_name_and_changes_nothing(run, folder):
    run(f"cluster x.csv {GIVEN} --model m")
    before, model = (folder / "m").read_bytes(), CODAS(0.7, 4, 1.5).fit(X)
    new = X[:200] + 0.1
    write_csv("new.csv", ["B", "weight", " a"], [[b, 1, a] for a, b in new.tolist()])
    table = read_csv(run("predict m new.csv --score").out)
    assert list(table) == ["weight", "cluster", "score"]
    assert np.array_equal(np.array(table["cluster"], int), model.predict(new))
    assert np.array_equal(np.array(table["score"], float), model.score_samples(new))
    run("predict m x.npy --score -o p.npy")
    assert np.array_equal(np.load("p.npy")["score"], model.score_samples(X))
    far = new * 3
    np.save("far.npy", far)
    for scored in "", "--score":
        labels = labels_in(run(f"predict m far.npy --assign-all {scored}").out)
        assert np.array_equal(labels, model.predict(far, assign_all=True))
    assert labels.min() >= 0 > model.predict(far).min()
    assert (folder / "m").read_bytes() == before


def test_recluster_and_info(run):
    run(f"cluster x.csv {GIVEN} --model m")
    expected = CODAS(0.7, 4, 1.5).fit(X).recluster(1.0, 6)
    run("recluster m --link 1 --min-samples 6 -o other")
    assert CODAS.load("m").link_ == 1.5
    assert "in place of" in run("recluster m --link 1 --min-samples 6").err
    for path in ("m", "other"):
        assert np.array_equal(CODAS.load(path).micro_labels_, expected.micro_labels_)
    out, _ = run("info m")
    assert "2: a, b" in out and "--min-samples 6 --link 1" in out and "x.csv (3,000 rows)" in out


def test_the_summary_says_what_is_tuned_until_the_model_is_frozen(run, folder):
    np.save("few.npy", X[:3])
    err = run("cluster few.npy --model m --resume --json s.json").err
    assert "will choose --radius, --min-samples, --link after 10 samples" in err
    assert json.loads((folder / "s.json").read_text())["radius"] is None
    np.save("more.npy", X[3:300])
    err = run("cluster more.npy --model m --resume").err
    assert "chose --radius, --min-samples, --link, and goes on" in err
    assert "chose --radius, --min-samples, and goes on" in run("recluster m --link 2").err
    run("cluster more.npy --model m --resume --link 2")
    assert "has no --radius, not 2.0" in run("cluster x.npy --model m --resume --radius 2", 1).err
    run("recluster m --freeze")
    assert "has ended" in run("info m").out
    expected = CODAS().partial_fit(X[:300]).recluster(2).freeze()
    assert differences(CODAS.load("m").snapshot(), expected.snapshot()) == []


def test_standardising_is_reported_and_can_be_prevented(run):
    np.save("units.npy", X[:500] * [1, 1e5])
    err = run("cluster units.npy").err
    assert "--scale standard" in err and "--scale none prevents it" in err
    assert "--scale" not in run("cluster units.npy --scale none").err


@pytest.mark.parametrize(("text", "shown"), [("1e4", "10000"), ("1_000", "1000"), ("1w", "7d")])
def test_a_half_life_is_a_count_or_a_duration(run, text, shown):
    write_csv("t.csv", ["when", "a"], [["2024-01-01", 0.5], ["2024-01-02", 0.7]])
    for _ in range(2):
        err = run(f"cluster t.csv --time when --half-life {text} --model m --resume").err
        assert f"--half-life {shown}" in err


@pytest.mark.parametrize("text", ["1.5", "0", "nan", "inf", "7 months"])
def test_a_half_life_that_is_neither_is_a_mistake_in_the_options(text):
    with pytest.raises(SystemExit, match="2"):
        main(["cluster", "x.npy", "--half-life", text])


def test_info_says_why_a_backend_does_not_work(run, monkeypatch):
    def refuse(_):
        raise BackendError("no driver")

    monkeypatch.setattr(cuda, "open_backend", refuse)
    assert run("info").out.split("\n")[1].split(None, 1) == ["cuda", "does not work: no driver"]


@pytest.mark.parametrize("name", ["d.csv", "d.tsv", "d.parquet", "d.npy"])
def test_dataset(run, name):
    run(f"dataset spiral {name} --samples 50 --features 4 --seed 3 --truth")
    expected = np.column_stack(datasets.spiral(50, 4, 3))
    assert np.array_equal(np.vstack(list(feature_rows([name]))), expected)


def test_the_demo_draws_a_picture(run, folder):
    run("dataset spiral s.npy --samples 1000")
    run("cluster s.npy --output l.csv --plot s.png")
    assert (folder / "s.png").read_bytes().startswith(b"\x89PNG")


def test_a_diagnosis_is_a_plain_message_on_fresh_and_resumed_runs(run):
    for rows in X[:200], X[200:400], X[200:400]:
        np.save("day.npy", rows)
        _, err = run("cluster day.npy --radius 5 --min-samples 9000 --link 1 --model m --resume")
        assert err.count("codas-gpu: warning: ") == 1
        assert "there is no cluster" in err and "--min-samples=9000" in err


MISTAKES = {
    "cluster none.csv": "none.csv: No such file",
    "cluster .": "is a folder",
    "cluster - -": "only once",
    "cluster - --labels final": "second pass",
    "cluster x.csv --radius -1": "--radius must be a number",
    "cluster x.csv --radius nan": "--radius must be a number",
    "cluster x.csv --truth what": "has no column 'what'",
    "cluster x.csv --radius 0.01 --max-micro-clusters 9": "exceed --max-micro-clusters=9",
    "cluster x.csv -o x.csv": "would overwrite the input x.csv",
    "cluster x.csv -o link.csv": "would overwrite the input x.csv",
    "cluster x.csv --json ./x.csv": "would overwrite the input x.csv",
    "cluster x.csv --model x.csv --resume": "would overwrite the input x.csv",
    "cluster x.csv -o l.csv --json l.csv": "would overwrite --output l.csv",
    "cluster x.csv --json -": "only one result",
    "cluster x.csv -o l.xlsx": "must end in .csv",
    "cluster x.csv --plot p.doc": "ends in .png",
    "cluster x.csv -o none/l.csv": "Its folder does not exist",
    "cluster x.csv --resume": "need --model",
    "cluster x.csv --model m": "m exists. Give --resume",
    "cluster x.csv --model m --resume --radius 2": "m has --radius 0.7, not 2.0",
    "cluster x.csv --model x.npy --resume": "x.npy is not a codas-gpu model",
    "predict m x.npy --columns 1": "has 1 features (1), but the model m has 2",
    "predict m x.csv --json m": "would overwrite the input m",
    "cluster x.csv --json m": "--json m would overwrite a model",
    "cluster x.csv --events m": "--events m would overwrite a model",
    "cluster x.csv -o model.csv": "--output model.csv would overwrite a model",
    "dataset mixed model.csv": "would overwrite a model",
    "resolve m x.csv -o model.csv": "would overwrite a model",
    "clusters m -o model.csv": "would overwrite a model",
    "clusters m -o c.npy": "the clusters are a table",
    "clusters m x.csv --text a": "--text a is not a column beside the features",
    "cluster x.csv --report r.pdf": "ends in .html",
    "cluster x.csv --half-life 7d": "needs the rows' times",
    "cluster x.csv --score --labels final": "predict --score",
    "predict x.csv m": "x.csv is not a codas-gpu model",
    "recluster m -o x.csv": "x.csv exists",
    "resolve m x.csv": "has no column 'cluster'",
    "info none": "none: No such file",
    "dataset mixed d.csv --features 3": "takes no --features",
}


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_gets_one_message_and_touches_no_file(run, folder, command):
    CODAS(0.7).fit(X).save("m")
    shutil.copy("m", "model.csv")
    os.symlink("x.csv", "link.csv")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    _, err = run(command, 1)
    assert err.count("codas-gpu: error: ") == 1 and MISTAKES[command] in err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("command", "unused"),
    [("--help", "numpy numba pyarrow rich"), ("cluster x.csv", "sklearn pandas matplotlib")],
)
def test_slow_imports_are_left_out(command, unused):
    script = [sys.executable, "-X", "importtime", "-m", "codas_gpu", *command.split()]
    log = subprocess.run(script, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip().rpartition(".")[0] for line in log.splitlines()}
    if version("pyarrow").startswith("17."):
        imported.discard("pandas")  # this release tries to import it again at every conversion
    assert "codas_gpu" in imported and not imported & set(unused.split())


def test_the_first_compilation_is_announced_once(capsys):
    from numba import njit

    from codas_gpu.cli.compiling import announce_compiling

    with announce_compiling():
        assert njit(lambda: 1)() + njit(lambda: 2)() == 3
    assert capsys.readouterr().err.count("Compiling") == 1


def test_the_authors_ds2(run):
    path = data_file("paper/DS2.csv")
    out, _ = run(f"cluster {path} --radius 13 --min-samples 8")
    assert np.array_equal(labels_in(out), CODAS(13, 8).fit_predict(np.loadtxt(path, delimiter=",")))


def test_banking77(run):
    data = np.load(data_file("banking77.npz"))
    np.save("b.npy", data["X"])
    run("cluster b.npy --radius 0.8 --min-samples 5 --link 0.5 -o l.npy")
    assert adjusted_mutual_info_score(data["y"], np.load("l.npy")) == pytest.approx(0.73, abs=0.01)

"""The report, in a real browser."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from codas_gpu import CODAS, report
from codas_gpu.model.model import Model
from codas_gpu.plotting.sizes import over_time

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

# Without these, Chromium calls its maker's services as it starts.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (path := next(found, None)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Writes a report and opens it offline. It may raise no error, and ask for nothing else."""
    context, path, faults = browser.new_context(offline=True), tmp_path / "report.html", []

    def open_report(model, *arguments, **options):
        report(model, path, *arguments, **options)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: request.url != path.as_uri() and faults.append(request))
        page.goto(path.as_uri())
        page.wait_for_selector("#map .main-svg")
        return page

    yield open_report
    context.close()
    assert not faults


def shifting_stream():
    """Three clusters, of which the first gives way to a fourth half-way."""
    rng = np.random.default_rng(0)
    y = np.r_[rng.integers(0, 3, 3000), rng.integers(1, 4, 9000)]
    return np.array([[0, 0], [10, 0], [0, 10], [10, 10]])[y] + rng.normal(0, 0.4, (len(y), 2)), y


def column(page, table, number):
    return page.locator(f"#{table} td:nth-child({number})").all_inner_texts()


def test_the_page_shows_the_table_the_events_and_the_sizes(opened):
    X, y = shifting_stream()
    times = np.datetime64("2024-05-01") + np.arange(len(X)) * np.timedelta64(1, "m")
    model = CODAS(0.5, 5, 2, half_life=500).partial_fit(X, timestamps=times)
    page, table = opened(model, X, texts=[f"kind {each}" for each in y]), model.clusters()
    assert column(page, "clusters", 1) == [str(each) for each in table["cluster"].to_pylist()]
    assert column(page, "clusters", 2) == [str(each) for each in table["size"].to_pylist()]
    assert sorted(text.split("\n")[0] for text in column(page, "clusters", 6)) == [
        "kind 1",
        "kind 2",
        "kind 3",
    ]
    assert column(page, "events", 4) == ["died", "born", "born", "born", "born"]
    assert column(page, "events", 2)[-1].startswith("2024-05-01 0")
    assert page.locator("#sizes .scatterlayer .trace").count() == 4
    assert (
        sum("(gone)" in text for text in page.locator("#sizes .legendtext").all_text_contents())
        == 1
    )


def test_hovering_on_the_map_shows_each_cluster(opened):
    X, y = shifting_stream()
    model = CODAS(2.5, 5, 1).partial_fit(X)
    page = opened(model, texts=[f"kind {each}" for each in y])
    shown = set()
    for point in page.locator("#map .point").all():
        box = point.bounding_box()
        page.mouse.move(0, 0)
        page.wait_for_selector("#map .hovertext", state="detached")
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        label = page.wait_for_selector("#map .hovertext").text_content()
        assert page.inner_text("#card h3").lower() == label
        shown.add((label, page.inner_text("#card li")))
    assert shown == {(f"cluster {model.predict(X[y == k][:1])[0]}", f"kind {k}") for k in range(4)}


@pytest.mark.parametrize(
    "text", ["</script><b>x</b>", "<!--<script> &amp; é😀", "<a href='#'>x</a>", "$title %{x} $$"]
)
def test_users_text_stays_text(opened, text):
    frame = pd.DataFrame(shifting_stream()[0][:600], columns=[text, "y"])
    model = CODAS(2.5, 5, 1).partial_fit(frame)
    page = opened(model, frame, texts=[text] * 600, names={0: text}, title=text)
    assert page.title() == text
    for part in "h1", "#card li", "#clusters li", "#map .annotation-text", "#map .xtitle":
        assert page.locator(part).first.text_content() == text
    assert column(page, "events", 5)[0] == text
    assert page.locator("#sizes .legendtext").first.text_content().endswith(text)


def test_thousands_of_clusters_are_all_on_the_map_and_can_be_found(opened):
    X = np.repeat(np.random.default_rng(0).uniform(0, 1e4, (4000, 2)), 5, axis=0)
    model = CODAS(0.5, 5, 1).partial_fit(X)
    page = opened(model, texts=[f"item {row // 5}." for row in range(len(X))])
    assert page.locator("#map .point").count() == model.n_clusters_ == 4000
    assert len(column(page, "clusters", 1)) == 50
    page.click("#more-clusters")
    assert len(column(page, "clusters", 1)) == 250
    page.fill("#search", "ITEM 3999.")
    assert column(page, "clusters", 1) == ["3999"]


@pytest.mark.parametrize("n_features", [1, 2, 8])
@pytest.mark.parametrize("min_samples", [1, 99])
def test_a_model_with_almost_nothing_has_a_report(opened, n_features, min_samples):
    X = np.ones((1, n_features))
    page = opened(CODAS(0.5, min_samples, 1.5).partial_fit(X), X)
    assert page.inner_text("#card").startswith("Cluster 0" if min_samples == 1 else "There are no")


def curves_of(estimator):
    table = estimator.clusters()
    ids, sizes = table["cluster"].to_numpy(), table["size"].to_numpy()
    return over_time(Model(estimator.snapshot(), "cpu"), ids, sizes)


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
@pytest.mark.parametrize("rules", [(2.5, 5, 1), (2.5,)])
def test_the_curves_are_the_clusters_sizes(method, rules):
    X, _ = shifting_stream()
    model = getattr(CODAS(*rules), method)(X)
    sizes, labels = curves_of(model), model.predict(X)
    assert len(sizes.curves) == 4 and 64 <= len(sizes.moments) <= 128
    assert sizes.is_estimated == (method == "fit" and len(rules) == 1)
    for id_, curve in sizes.curves.items():
        assert curve == pytest.approx(np.cumsum(labels == id_)[sizes.moments], abs=100)


def test_without_plotly_the_error_says_what_to_install():
    code = "import sys; sys.modules['plotly'] = None; from codas_gpu import plot, report"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'codas-gpu[report]'" in run.stderr

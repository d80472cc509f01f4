"""A measurement as tables, as JSON and as a picture."""

import json
from pathlib import Path

from rich.table import Table

from codas_gpu.cli.benchmark.measurement import YARDSTICKS, Measurement
from codas_gpu.runtime.atomic import replacing


def tables(measurement: Measurement) -> list[Table]:
    """One for each backend."""
    made = []
    for name, result in measurement.backends.items():
        table = Table("", title=f"Backend: {name}", title_justify="left")
        table.add_column("Measured", justify="right")
        table.add_column("Learning is", justify="right")
        table.add_row("learn", f"{result.learn:,.0f} samples/s", style="bold")
        table.add_row("predict", f"{result.predict:,.0f} samples/s", style="bold")
        table.add_row("micro-clusters", f"{result.micro_clusters:,}")
        table.add_row("clusters", f"{result.clusters:,}")
        table.add_row("peak host memory", f"{result.host_bytes / 1e6:,.1f} MB")
        if result.device_bytes is not None:
            table.add_row("peak device memory", f"{result.device_bytes / 1e6:,.1f} MB")
        table.add_row("agrees, to the bit", "NO" if result.differences else "yes", end_section=True)
        for key, rate in measurement.yardsticks.items():
            rows = f" (first {measurement.prefix:,} rows)" if key == "reference" else ""
            ratio = f"{result.learn / rate:,.1f}× as fast"
            table.add_row(YARDSTICKS[key] + rows, f"{rate:,.0f} samples/s", ratio)
        made.append(table)
    return made


def save_json(measurement: Measurement, setting: dict[str, str], path: Path) -> None:
    backends = {
        name: result._asdict()
        | {"ratios": {key: result.learn / rate for key, rate in measurement.yardsticks.items()}}
        for name, result in measurement.backends.items()
    }
    record = {"setting": setting, **measurement._asdict(), "backends": backends}
    with replacing(path) as file:
        file.write(json.dumps(record, indent=2).encode())


def save_plot(measurement: Measurement, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    ours = {
        f"{name}: {job}": getattr(result, job)
        for name, result in measurement.backends.items()
        for job in ("learn", "predict")
    }
    bars = ours | {YARDSTICKS[key]: rate for key, rate in measurement.yardsticks.items()}
    figure = Figure(figsize=(8, 1.3 + 0.45 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if name in ours else "darkgrey" for name in bars]
    axes.bar_label(axes.barh(list(bars), list(bars.values()), color=colours), fmt=" {:,.0f}")
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set_xlabel("samples per second")
    axes.set_title(title, parse_math=False)
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=130)

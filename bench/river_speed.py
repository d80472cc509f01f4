"""Times `learn_one` and `predict_one` on each 2-D sample against River's DBSTREAM, at one radius.

    python bench/river_speed.py

DBSTREAM runs with its default fading, at which it keeps only a few recent micro-clusters, and with
a fading slow enough to keep the shapes, as CODAS does. The first two
columns are the best CPU time of three runs; the slow fading runs once.
"""

import argparse
import time

from river.base import Clusterer
from river.cluster import DBSTREAM

from codas_gpu import datasets
from codas_gpu.river import CODAS

SETS = {"gaussian": 0.7, "spiral": 0.6, "mixed": 0.5}


def microseconds(model: Clusterer, samples: list[dict], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        fresh, start = model.clone(), time.process_time()
        for x in samples:
            fresh.learn_one(x)
            fresh.predict_one(x)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / len(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=10_000)
    n_samples = parser.parse_args().samples
    print("| Set | CODAS, µs a sample | DBSTREAM | Ratio | DBSTREAM, slow fading | Ratio |")
    print("|---|---|---|---|---|---|")
    for name, radius in SETS.items():
        samples = [{"x": x, "y": y} for x, y in getattr(datasets, name)(n_samples)[0].tolist()]
        ours = microseconds(CODAS(radius), samples)
        default = microseconds(DBSTREAM(radius), samples)
        slow = DBSTREAM(radius, fading_factor=1 / n_samples, cleanup_interval=n_samples // 10)
        keeping = microseconds(slow, samples, runs=1)
        print(
            f"| {name} | {ours:.1f} | {default:.0f} | {default / ours:.1f} "
            f"| {keeping:.0f} | {keeping / ours:.0f} |"
        )


if __name__ == "__main__":
    main()

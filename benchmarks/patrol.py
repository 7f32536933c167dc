"""From pixels to map on the simulated park patrol, with held-out ground and litter."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.command import WORK, reference_data
from benchmarks.truth import beside_truth
from pipeline.mission import Request, process_mission
from pipeline.settings import Settings
from pipeline.simulate.flight import Simulated, simulate
from pipeline.simulate.scenario import Scenario

_NO_MATCH_M = 2.0


def measure(seed: int, training: Path, out: Path) -> list[float]:
    real = {"backgrounds": training / "backgrounds/finkana", "cutouts": training / "cutouts"}
    if not (made := Simulated(WORK / f"patrol-{seed}")).boxes.exists():
        simulate(Scenario(seed=seed, held_out=True, **real), made.folder)
    run = process_mission(Request(made.photos, out, f"seed-{seed}")).folder
    got = beside_truth(made, run)
    hot = got.densities > Settings().hotspot_per_m2
    distances = cdist(got.found, got.true)
    rows, columns = linear_sum_assignment(np.minimum(distances, _NO_MATCH_M) ** 2)
    within = (distances[rows, columns] <= got.errors_m[rows]).sum() / len(got.found)
    iou = hot.all(0).sum() / hot.any(0).sum()
    return [len(got.found), len(got.true), got.correlation, iou, within]


def main() -> None:
    print(
        "| Seed | Items | Truth | Correlation | Hotspot IoU | Within `error_m` |\n"
        + "| --- " * 6
        + "|"
    )
    with tempfile.TemporaryDirectory() as out:
        for seed in range(1, 6):
            items, true, *shares = measure(seed, reference_data() / "training", Path(out))
            print(
                f"| {seed} | {items} | {true} | {' | '.join(f'{s:.3f}' for s in shares)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()

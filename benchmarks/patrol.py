"""From pixels to map on the simulated park patrol, with held-out ground and litter."""

import json
import tempfile
from pathlib import Path

import geopandas
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from benchmarks.command import WORK, reference_data
from pipeline.analysis.density import estimate_density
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
    items, coverage = (
        geopandas.read_file(run / "litter.gpkg", layer=n) for n in ("items", "coverage")
    )
    truth = json.loads(made.truth.read_text())
    true, found = (
        np.array([(i["easting"], i["northing"]) for i in truth["items"]]),
        items.get_coordinates().to_numpy(),
    )

    # As written, with no fit to the truth.
    rasters = (
        estimate_density(xy, coverage.geometry[0], truth["epsg"], 2.0).raster
        for xy in (found, true)
    )
    cells = np.array([np.ravel(list(raster.blocks.values())) for raster in rasters])
    cells = cells[:, np.isfinite(cells).all(0)]
    hot = cells > Settings().hotspot_per_m2
    distances = cdist(found, true)
    rows, columns = linear_sum_assignment(np.minimum(distances, _NO_MATCH_M) ** 2)
    within = (distances[rows, columns] <= items["error_m"].to_numpy()[rows]).sum() / len(found)
    return [
        len(found),
        len(true),
        np.corrcoef(cells)[0, 1],
        hot.all(0).sum() / hot.any(0).sum(),
        within,
    ]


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

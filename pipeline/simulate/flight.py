"""Writes a simulated flight: its photos, and the truth beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pipeline.errors import LittermapError
from pipeline.files import write_json
from pipeline.parallel import Progress, in_threads, no_progress
from pipeline.simulate.litter import Piece, strew
from pipeline.simulate.patrol import Patrol, Shot
from pipeline.simulate.scenario import Scenario
from pipeline.simulate.site import Site
from pipeline.simulate.tagging import write_photo


@dataclass(frozen=True)
class Simulated:
    folder: Path

    @property
    def photos(self) -> Path:
        return self.folder / "photos"

    @property
    def truth(self) -> Path:
        return self.folder / "truth.json"

    @property
    def boxes(self) -> Path:
        """What a faultless detector would find, for `--detections`."""
        return self.folder / "truth-boxes.json"


def simulate(scenario: Scenario, folder: Path, progress: Progress = no_progress) -> Simulated:
    made, patrol = Simulated(folder), Patrol(scenario)
    shots, pieces = patrol.shots(), strew(patrol)
    site = Site(patrol, pieces)
    if not made.truth.exists() and any(made.photos.glob("*")):
        raise LittermapError(
            f"{made.photos} holds files that were not simulated. Give another --out."
        )
    write_json(made.truth, _truth(patrol, pieces))
    made.photos.mkdir(exist_ok=True)
    for earlier in made.photos.glob("SIM_*"):
        earlier.unlink()
    names = [f"SIM_{number:05}.JPG" for number in range(1, len(shots) + 1)]

    def take(index: int) -> None:
        write_photo(
            made.photos / names[index],
            site.photograph(shots[index].camera),
            shots[index],
            scenario.quality,
        )

    for done, _ in enumerate(in_threads(take, range(len(shots))), 1):
        progress(done, len(shots))
    write_json(made.boxes, _boxes(patrol, pieces, shots, names), indent=None)
    return made


def _truth(patrol: Patrol, pieces: Sequence[Piece]) -> dict[str, Any]:
    lon_lat = patrol.grid.to_lon_lat(np.reshape([piece.xy for piece in pieces], (-1, 2)))
    items = [
        {"class": piece.name, "place": piece.place, "size_m": round(piece.length_m, 3)}
        | {
            "easting": piece.xy[0],
            "northing": piece.xy[1],
            "latitude": latitude,
            "longitude": longitude,
        }
        for piece, (longitude, latitude) in zip(pieces, lon_lat, strict=True)
    ]
    scenario = patrol.scenario.model_dump(mode="json")
    return {"simulated": True, "scenario": scenario, "epsg": patrol.grid.epsg, "items": items}


def _boxes(
    patrol: Patrol, pieces: Sequence[Piece], shots: Sequence[Shot], names: Sequence[str]
) -> dict[str, Any]:
    xy = np.reshape([piece.xy for piece in pieces], (-1, 2))
    points, tree = np.column_stack([xy, patrol.ground_height_m(xy)]), KDTree(xy)
    kinds = sorted({piece.name for piece in pieces})
    annotations: list[dict[str, Any]] = []
    for image, shot in enumerate(shots, 1):
        near = np.array(
            tree.query_ball_point(shot.camera.centre[:2], np.hypot(*patrol.frame_m)), int
        )
        for index in near[shot.camera.margin(points[near]) > 0].tolist():
            side = pieces[index].length_m / shot.camera.gsd_m(points[[index]])[0]
            x, y = shot.camera.world_to_pixel(points[[index]])[0] - side / 2
            annotations.append(
                {"id": len(annotations) + 1, "image_id": image, "item": index, "score": 1.0}
                | {
                    "category_id": kinds.index(pieces[index].name) + 1,
                    "bbox": np.round([x, y, side, side], 2).tolist(),
                }
            )
    size = {"width": patrol.lens.width, "height": patrol.lens.height}
    return {
        "images": [
            {"id": number, "file_name": name, **size} for number, name in enumerate(names, 1)
        ],
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for number, name in enumerate(kinds, 1)],
    }

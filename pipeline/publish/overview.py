"""One GeoPackage of every mission's current hotspots and coverage."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

import geopandas
import numpy as np
import pandas
import shapely
from filelock import FileLock
from pyproj import Transformer

from pipeline import names
from pipeline.analysis.hotspots import CLASS_PREFIX
from pipeline.errors import LittermapError
from pipeline.files import write_json
from pipeline.geometry.vectors import only_polygons
from pipeline.publish.geopackage import Features, read_layer, update_geopackage
from pipeline.publish.mission_folder import missions_in
from pipeline.publish.qgis_styles import overview_styles

log = logging.getLogger(__name__)
_MADE_FROM = ".overview.json"
_LON_LAT = 4326
_COLUMNS = {
    "hotspots": {"rank": "Int64", "items": "Int64", "area_m2": "float", "peak_per_m2": "float"},
    "coverage": {"area_m2": "float"},
}


@dataclass(frozen=True)
class _Flight:
    """In longitude and latitude, since missions lie in different UTM zones."""

    hotspots: geopandas.GeoDataFrame
    coverage: geopandas.GeoDataFrame

    @property
    def seen(self) -> shapely.Geometry:
        return self.coverage.union_all()

    @property
    def recency(self) -> tuple[str, str]:
        """An undated flight is the oldest. Of two runs of one flight, the later counts."""
        when, run = self.coverage[["surveyed_at", "run"]].fillna("").iloc[0]
        return when, run


def update_overview(out: Path) -> Path | None:
    """Brings OUT/overview.gpkg up to date and returns it; None until some mission has a run."""
    path, note = out / names.OVERVIEW, out / _MADE_FROM
    if not (_latest_runs(out) or path.exists()):
        return None
    with FileLock(out / ".overview.lock"):
        runs = _latest_runs(out)
        made_from = {mission: run.name for mission, run in runs.items()}
        if path.exists() and note.exists() and json.loads(note.read_bytes()) == made_from:
            return path
        flights = {}
        for mission, run in runs.items():
            try:
                flights[mission] = _read_flight(mission, run)
            except LittermapError as error:
                log.warning("%s is left out of the overview. %s", mission, error)
        update_geopackage(path, _current(list(flights.values())), overview_styles())
        write_json(note, {mission: made_from[mission] for mission in flights})
    return path


def _latest_runs(out: Path) -> dict[str, Path]:
    return {one.name: one.latest.resolve() for one in missions_in(out) if one.latest.is_dir()}


def _read_flight(mission: str, run: Path) -> _Flight:
    hotspots, coverage = (read_layer(run / names.GEOPACKAGE, layer) for layer in _COLUMNS)
    if coverage.empty:
        raise LittermapError(f"{run / names.GEOPACKAGE} has lost its coverage. Run it again.")
    # Longitudes run on past 180°, so that a site on the date line stays in one piece.
    to_lon_lat = Transformer.from_crs(coverage.crs, _LON_LAT, always_xy=True, force_over=True)

    def placed(table: geopandas.GeoDataFrame) -> geopandas.GeoDataFrame:
        shapes = shapely.transform(table.geometry.array, to_lon_lat.transform, interleaved=False)
        valid = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
        return table.set_geometry(valid, crs=_LON_LAT).assign(mission=mission, run=run.name)

    return _Flight(placed(hotspots), placed(coverage))


def _current(flights: list[_Flight]) -> dict[str, Features]:
    """Ground belongs to the newest flight that saw it, and a hotspot goes with most of its own."""
    flights = sorted(flights, key=lambda flight: flight.recency, reverse=True)
    grounds = np.array([flight.seen for flight in flights], object)
    tree, hotspots, coverage = shapely.STRtree(grounds), [], []
    for age, (flight, seen) in enumerate(zip(flights, grounds, strict=True)):
        overlapping = tree.query(seen, "intersects")
        newer = shapely.union_all(grounds[overlapping[overlapping < age]])
        shapes = flight.hotspots.geometry.to_numpy()
        seen_since = shapely.area(shapely.intersection(shapes, newer)) > shapely.area(shapes) / 2
        hotspots.append(flight.hotspots[~seen_since])
        left = only_polygons(seen.difference(newer))
        area_m2 = round(flight.coverage["area_m2"].sum() * left.area / seen.area, 1)
        if area_m2 > 0:
            coverage.append(flight.coverage[:1].assign(area_m2=area_m2, geometry=[left]))
    return {"hotspots": _joined("hotspots", hotspots), "coverage": _joined("coverage", coverage)}


def _joined(layer: str, tables: list[geopandas.GeoDataFrame]) -> Features:
    """Columns that users added to a run are left behind."""
    table = pandas.concat([geopandas.GeoDataFrame(geometry=[], crs=_LON_LAT), *tables])
    counts = [column for column in table.select_dtypes("number") if column.startswith(CLASS_PREFIX)]
    types = {"mission": "string", "surveyed_at": "string", "run": "string"} | _COLUMNS[layer]
    table = table.reindex(columns=[*types, *counts, "geometry"])
    table[counts] = table[counts].fillna(0).astype(int)
    return Features(table.astype(types).reset_index(drop=True), "MultiPolygon")

"""Reads users' polygons and lines, from any vector format and coordinate system."""

import warnings
from pathlib import Path

import geopandas
import numpy as np
import pandas
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj.exceptions import ProjError
from shapely import Geometry
from shapely.errors import GEOSException

from pipeline.errors import LittermapError
from pipeline.ogr import pyogrio

_BENDS = 16  # a long straight edge in one system is a curve in another


def read_shapes(path: Path, epsg: int, with_columns: bool = False) -> geopandas.GeoDataFrame:
    """The features of every layer that has any, on the mission's grid.

    `with_columns` adds those of text and numbers.
    """
    try:
        with warnings.catch_warnings(action="ignore"):  # what matters is refused below
            names = [name for name, kind in pyogrio.list_layers(path) if kind]
            layers = [
                pyogrio.read_dataframe(
                    path, name, columns=_plain(path, name) if with_columns else [], force_2d=True
                )
                for name in names
            ]
    except UnicodeDecodeError:
        raise LittermapError(
            f"{path} holds text in a wrong encoding. Export it from QGIS in UTF-8."
        ) from None
    except GEOSException:
        raise _broken(path) from None
    except (DataSourceError, DataLayerError) as error:
        raise LittermapError(
            f"Cannot read {path}: {error} Give a vector file that QGIS opens."
        ) from None
    layers = [layer[layer.geometry.notna() & ~layer.geometry.is_empty] for layer in layers]
    placed = [_on_grid(path, layer, epsg) for layer in layers if len(layer)]
    if not placed:
        raise LittermapError(f"{path} holds no shapes. Draw some, or leave the file out.")
    return pandas.concat(placed, ignore_index=True)


def _plain(path: Path, layer: str) -> list[str]:
    """Not lists, nor dates, some of which Python cannot hold."""
    info = pyogrio.read_info(path, layer)
    kinds = zip(info["fields"], info["dtypes"], strict=True)
    return [field for field, kind in kinds if not kind.startswith(("list", "datetime"))]


def on_a_local_grid(path: Path) -> LittermapError:
    return LittermapError(
        f"{path} has a coordinate system that is not tied to the Earth. Georeference it in QGIS."
    )


def _broken(path: Path) -> LittermapError:
    return LittermapError(
        f"{path} holds a shape that is not closed, or has a corner missing. Draw it again in QGIS."
    )


def _on_grid(path: Path, layer: geopandas.GeoDataFrame, epsg: int) -> geopandas.GeoDataFrame:
    corners = shapely.get_coordinates(layer.geometry.to_numpy())
    if not np.isfinite(corners).all():
        raise _broken(path)
    if layer.crs is None or (layer.crs.is_geographic and (abs(corners) > (360, 90)).any()):
        raise LittermapError(f"{path} has no coordinate system, or a wrong one. Assign it in QGIS.")
    shapes = layer.geometry.make_valid(method="structure", keep_collapsed=False)
    shapes = shapes.map(_of_one_kind)
    shapes = shapes.segmentize(shapely.length(shapes.to_numpy()).clip(1e-9) / _BENDS)
    try:
        placed = layer.set_geometry(shapes, crs=layer.crs).to_crs(epsg)
    except ProjError:
        raise on_a_local_grid(path) from None
    if not np.isfinite(shapely.get_coordinates(placed.geometry.to_numpy())).all():
        raise LittermapError(
            f"{path} reaches thousands of kilometres from this flight. Check its place and CRS, "
            "or clip it."
        )
    return placed


def _of_one_kind(shape: Geometry) -> Geometry:
    """A collection's parts of most dimensions: KML often joins a label's point to a polygon."""
    if shape.geom_type != "GeometryCollection":
        return shape
    parts = shapely.get_parts(shape)
    widest = parts[shapely.get_dimensions(parts) == shapely.get_dimensions(shape)]
    return shapely.union_all([_of_one_kind(part) for part in widest])


def read_polygons(path: Path, epsg: int) -> Geometry:
    parts = shapely.get_parts(read_shapes(path, epsg).geometry.to_numpy())
    # Mapping apps often save a boundary as a closed line.
    rings = [
        shapely.Polygon(part.coords)
        for part in parts
        if part.geom_type == "LineString" and part.is_ring
    ]
    polygons = [part for part in parts if part.geom_type == "Polygon"] or rings
    if not polygons:
        raise LittermapError(f"{path} holds no polygon. Draw the ground as an area.")
    return shapely.union_all(shapely.make_valid(polygons))


def only_polygons(shape: Geometry) -> shapely.MultiPolygon:
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon(
        [part for part in parts if part.geom_type == "Polygon" and part.area > 0]
    )

"""Writes styled layers to a GeoPackage, and reads them back."""

import errno
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import geopandas
import pandas
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from pipeline.errors import LittermapError
from pipeline.publish.qgis_styles import Element, as_text


@dataclass(frozen=True)
class Features:
    table: geopandas.GeoDataFrame
    geometry_type: str  # stated, since an empty layer cannot show it


def write_geopackage(
    path: Path, layers: Mapping[str, Features], styles: Mapping[str, Element]
) -> None:
    defaults = pandas.DataFrame(
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": name,
            "f_geometry_column": "geom",
        }
        | {
            "styleName": name,
            "styleQML": as_text(styles[name]),
            "styleSLD": "",
            "useAsDefault": True,
        }
        | {"description": "", "owner": "", "ui": "", "update_time": ""}
        for name in layers
    )
    try:
        for name, layer in layers.items():
            pyogrio.write_dataframe(
                layer.table,
                path,
                name,
                "GPKG",
                geometry_type=layer.geometry_type,
                use_arrow=True,
                promote_to_multi=layer.geometry_type.startswith("Multi"),
                dataset_options={"VERSION": "1.2"},  # later ones make older QGIS warn
            )
        pyogrio.write_dataframe(defaults, path, "layer_styles", "GPKG", layer_options={"FID": "id"})
    except (DataSourceError, DataLayerError) as error:
        raise OSError(errno.EIO, f"Cannot write it ({error})", str(path)) from error


def read_layer(
    path: Path, layer: str, columns: Sequence[str] | None = None
) -> geopandas.GeoDataFrame:
    try:
        return pyogrio.read_dataframe(path, layer, columns=columns)
    except (DataSourceError, DataLayerError) as error:
        raise LittermapError(f"Cannot read {path} ({error}). Run the mission again.") from None

"""Writes blocks as a cloud-optimised GeoTIFF, in which empty ground takes no room."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.io import MemoryFile
from rasterio.windows import Window

from pipeline.analysis.raster import BLOCK, Frame, Key, Raster
from pipeline.arrays import Floats, Pixels

NODATA = -9999.0
_GDAL_CACHE_BYTES = 128 * 2**20


def write_values(path: Path, raster: Raster, description: str, tags: Mapping[str, object]) -> None:
    blocks = (
        (key, np.nan_to_num(block, nan=NODATA)[None])
        for key, block in sorted(raster.blocks.items())
    )
    profile = {"count": 1, "dtype": "float32", "nodata": NODATA}
    _write(
        path,
        raster.frame,
        blocks,
        profile,
        {"compress": "deflate", "predictor": "yes", "level": 1},
        tags,
        description,
    )


def write_picture(
    path: Path, frame: Frame, blocks: Iterable[tuple[Key, Pixels]], tags: Mapping[str, object]
) -> None:
    """Blocks are RGBA."""
    profile = {"count": 4, "dtype": "uint8", "photometric": "rgb", "alpha": "yes"}
    bands = ((key, block.transpose(2, 0, 1)) for key, block in blocks)
    _write(path, frame, bands, profile, {"compress": "jpeg", "quality": 85}, tags)


def _write(
    path: Path,
    frame: Frame,
    blocks: Iterable[tuple[Key, Floats]],
    profile: Mapping[str, object],
    packing: Mapping[str, object],
    tags: Mapping[str, object],
    description: str = "",
) -> None:
    plain = path.with_name(f".plain-{path.name}")
    place = {
        "width": frame.width,
        "height": frame.height,
        "crs": f"EPSG:{frame.epsg}",
        "transform": frame.transform,
    }
    layout = {
        "tiled": True,
        "blockxsize": BLOCK,
        "blockysize": BLOCK,
        "sparse_ok": True,
        "bigtiff": "yes",
    }
    with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
        with rasterio.open(plain, "w", "GTiff", **place, **layout, **profile) as file:
            file.update_tags(**{name: value for name, value in tags.items() if value is not None})
            if description:
                file.descriptions, file.units = (description,), (str(tags["unit"]),)
            for (row, column), bands in blocks:
                part = bands[:, : frame.height - row * BLOCK, : frame.width - column * BLOCK]
                file.write(part, window=Window(column * BLOCK, row * BLOCK, *part.shape[:0:-1]))
        # GDAL may only log a full disk, whereas Python raises.
        with MemoryFile() as memory:
            rasterio.shutil.copy(
                plain,
                memory.name,
                driver="COG",
                blocksize=BLOCK,
                sparse_ok=True,
                resampling="average",
                num_threads="all_cpus",
                **packing,
            )
            path.write_bytes(memory.getbuffer())
    plain.unlink()


def read_values(path: Path) -> Raster:
    """Reads back what `write_values` wrote."""
    with rasterio.open(path) as file:
        frame = Frame(
            file.crs.to_epsg(),
            file.res[0],
            file.bounds.left,
            file.bounds.top,
            file.width,
            file.height,
        )
        blocks = {}
        for (row, column), window in file.block_windows(1):
            if file.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", bidx=1):
                block = blocks[row, column] = np.full((BLOCK, BLOCK), np.nan, np.float32)
                block[: window.height, : window.width] = file.read(
                    1, window=window, masked=True
                ).filled(np.nan)
    return Raster(frame, blocks)

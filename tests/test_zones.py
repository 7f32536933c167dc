import geopandas
import numpy as np
import pandas
import pytest
import shapely

from benchmarks.made_up import survey_of
from pipeline.analysis.zones import total_by_zone
from pipeline.errors import LittermapError
from pipeline.publish.geopackage import read_layer
from pipeline.settings import Settings
from tests.made_up_runs import heap, made_up_run, pages_of

ORIGIN = np.array([465_000.0, 5_247_000.0])
SEEN = shapely.box(*ORIGIN, *(ORIGIN + 100))


def zones_file(path, shapes, epsg=4326, origin=ORIGIN, **columns):
    table = geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=32632)
    table.set_geometry(table.translate(*origin)).to_crs(epsg).to_file(path)
    return path


def totals(path, offsets):
    return total_by_zone(path, SEEN, 32632, ORIGIN + np.reshape(offsets, (-1, 2)))


@pytest.mark.parametrize(("file", "epsg"), [("z.geojson", 4326), ("z.shp", 2056), ("z.gpkg", 3857)])
def test_wards_give_items_per_square_metre_of_what_was_seen(tmp_path, file, epsg):
    wards = [shapely.box(0, 0, 50, 100), shapely.box(50, 0, 150, 100), shapely.box(200, 0, 300, 9)]
    path = zones_file(tmp_path / file, wards, epsg, Name=["Süd", "东区", "far"])
    found = totals(path, [(10, 10)] * 10 + [(60, 60)] * 5)
    assert list(found["name"]) == ["Süd", "东区", "far"]
    assert found["items"].tolist() == [10, 5, pandas.NA]
    assert list(found["share_seen"]) == [1, 0.5, 0]
    assert list(found["items_per_m2"]) == pytest.approx([0.002, 0.001, np.nan], 1e-3, nan_ok=True)


def test_streets_give_items_per_100_m_and_share_no_item(tmp_path):
    streets = shapely.linestrings([[(-100, 50), (50, 50)], [(0, 62), (100, 62)]])
    found = totals(
        zones_file(tmp_path / "s.geojson", streets), [(10, 55), (20, 45), (9, 58), (9, 5)]
    )
    assert list(found["name"]) == ["zone 1", "zone 2"]
    assert list(found["items_per_100_m"]) == pytest.approx([4, 1], rel=1e-3)


def test_neighbours_share_no_item_but_a_district_counts_those_of_its_wards(tmp_path):
    wards = [shapely.box(0, 0, 50, 100), shapely.box(50, 0, 100, 100), shapely.box(0, 0, 100, 100)]
    found = totals(zones_file(tmp_path / "z.gpkg", wards, 32632), [(49.99, 20), (50.01, 20)])
    assert list(found["items"]) == [1, 1, 2]


def test_wards_that_are_numbered_keep_their_numbers(tmp_path):
    path = zones_file(tmp_path / "z.geojson", [shapely.box(0, 0, 9, 9)] * 2, ward=[7, None])
    assert list(totals(path, [])["name"]) == ["7", "zone 2"]


@pytest.mark.parametrize(
    ("shape", "message"),
    [(shapely.Point(5, 5), "only points"), (shapely.box(900, 0, 950, 50), "under this flight")],
)
def test_zones_that_cannot_count_anything_are_refused(tmp_path, shape, message):
    with pytest.raises(LittermapError, match=message):
        totals(zones_file(tmp_path / "z.geojson", [shape]), [])


def test_zones_reach_the_layer_and_the_report(tmp_path):
    survey = survey_of(photos=4, heading_deg=0)
    shapes = [shapely.box(-5, -5, 5, 5), shapely.LineString([(0, -10), (0, 10)])]
    middle, called = survey.centres[:, :2].mean(0), ["#ward *1*", "Quay"]
    path = zones_file(tmp_path / "z.geojson", shapes, origin=middle, name=called)
    settings = Settings(zones=path, imagery=False)
    run = made_up_run(tmp_path, "zoned", heap(0, 0), settings, survey, report=True)
    assert list(read_layer(run / "litter.gpkg", "zones")["items"]) == [12, 12]
    text = " ".join(pages_of(run / "report.pdf"))
    assert "#ward *1* 100 m² 100% 12 0.1200 per m²" in text
    assert "Quay 400 m² 100% 12 60.0 per 100 m" in text

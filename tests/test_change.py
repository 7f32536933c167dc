import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.vrt import WarpedVRT

from benchmarks.made_up import survey_of
from pipeline.analysis.change import Rules, Visit, find_change
from pipeline.analysis.registration import register
from pipeline.fingerprint import inputs_in
from pipeline.mission import Request, process_mission
from pipeline.publish.geopackage import read_layer
from pipeline.publish.published import Published
from pipeline.settings import Settings
from pipeline.simulate.flight import simulate
from pipeline.simulate.scenario import Scenario
from tests.made_up_runs import heap, in_qgis, made_up_run, pages_of

SITE = Scenario(photos=9, width=640, height=480, gsd=0.045, scatter_per_ha=60, gps_noise_m=0.2)


def visit(*heaps, **changes):
    items = np.vstack([np.empty((0, 2)), *heaps])
    usual = Visit(shapely.box(0, 0, 100, 100), items, np.zeros((1, 2)), np.array([0.01]), "a", 0.3)
    return replace(usual, **changes)


def classed(before, after, error_m=0.3):
    hotspots = find_change(before, after, Rules(32632, 2.0, 0.2, error_m)).hotspots
    return hotspots[["status", "items_before", "items_after", "reason"]].to_numpy().tolist()


def test_hotspots_are_new_persistent_or_cleared():
    before = visit(heap(20, 20, 10), heap(50, 50, 30))
    after = visit([(20, 20)], heap(51, 50, 8), heap(80, 80, 11))
    assert classed(before, after) == [
        ["new", 0, 11, ""],
        ["persistent", 30, 8, ""],
        ["cleared", 10, 1, ""],
    ]


@pytest.mark.parametrize(
    ("handicap", "reason"),
    [
        ({"seen": shapely.box(0, 0, 50, 100)}, "did not see all of it"),
        ({"seen": shapely.box(0, 0, 20, 100)}, "did not see all of it"),
        ({"gsd_m": np.array([0.02])}, "was coarser: 2.0 cm a pixel against 1.0"),
        ({"model_hash": "b"}, "different models"),
        ({"model_hash": None}, "different models"),
        ({"threshold": 0.6}, "kept only higher scores"),
    ],
)
def test_what_a_flight_could_have_missed_is_neither_cleared_nor_new(handicap, reason):
    littered, handicapped = visit(heap(50, 50)), visit(**handicap)
    for flights in ((littered, handicapped), (handicapped, littered)):
        ((status, _, _, why),) = classed(*flights)
        assert status == "not compared" and reason in why


def test_coarseness_is_judged_at_each_place():
    photos = np.repeat([(20, 20), (80, 80)], 4, axis=0)
    after = visit(photos=photos, gsd_m=np.repeat([0.008, 0.03], 4))
    found = classed(visit(heap(20, 20, 10), heap(80, 80, 11)), after)
    assert [row[:2] for row in found] == [["cleared", 10], ["not compared", 11]]


def test_a_heap_that_slips_under_the_threshold_is_not_cleared():
    assert classed(visit([(50, 50)] * 6), visit([(50, 50)] * 4))[0][:3] == ["persistent", 6, 4]


def test_a_heap_that_moved_by_less_than_the_error_is_the_same_heap():
    flights = visit(heap(50, 50)), visit(heap(59, 50))
    assert [row[0] for row in classed(*flights)] == ["new", "cleared"]
    assert [row[0] for row in classed(*flights, error_m=5)] == ["persistent"]


def test_two_clean_flights_have_no_hotspots():
    assert classed(visit(), visit()) == []


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """The bench is cleared, the bin is not, the gate is new, and the GPS has moved 2 m east."""
    out, truths = tmp_path_factory.mktemp("pair"), {}
    later = {"gatherings": ("bin", "gate"), "visit": 4, "gps_shift_m": 2}
    for name, changes in (("may", {}), ("june", later)):
        made = simulate(SITE.model_copy(update=changes), out / "flights" / name)
        process_mission(Request(made.photos, out, name, overrides=Settings(detections=made.boxes)))
        for item in json.loads(made.truth.read_bytes())["items"]:
            truths.setdefault(item["place"], []).append((item["easting"], item["northing"]))
    return out, {
        place: shapely.Point(np.mean(np.add(xy, (2, 0)), 0)) for place, xy in truths.items()
    }


def statuses_at(folder, places):
    changes = read_layer(folder / "change.gpkg", "changes")
    assert len(changes) == 3
    return [changes[changes.contains(places[p])]["status"].item() for p in ("bench", "bin", "gate")]


def test_a_simulated_pair_two_metres_apart_is_classed_rightly(pair, littermap, tmp_path):
    out, places = pair
    printed = littermap("compare", out / "june", out / "may")  # in either order
    assert "1 new, 1 persistent, 1 cleared, 0 not compared" in printed
    folder = out / "may-to-june"
    assert not [file for file in inputs_in(out) if file.is_relative_to(folder)]
    assert statuses_at(folder, places) == ["cleared", "persistent", "new"]

    summary = json.loads((folder / "change.json").read_bytes())
    assert summary["registration"]["shift_m"] == pytest.approx([2, 0], abs=0.5)
    with rasterio.open(folder / "change.tif") as file:
        total = file.read(1, masked=True).sum() * file.res[0] ** 2
        (bench,), (gate,) = file.sample([places[p].coords[0] for p in ("bench", "gate")])
    assert total == pytest.approx(summary["after"]["items"] - summary["before"]["items"], abs=0.1)
    assert bench < -0.2 and gate > 0.2
    (page,) = pages_of(folder / "change.pdf")
    assert "9 May 2026 to 6 June 2026" in page and "1 cleared hotspot" in page

    (project,) = in_qgis(tmp_path, folder / "change.qgz")
    assert [layer["valid"] for layer in project["layers"].values()] == [True] * 4


def test_without_a_mosaic_it_trusts_the_gps_and_says_so(pair, littermap, tmp_path):
    out, places = pair
    bare = shutil.copytree(out / "may" / "latest", tmp_path / "bare")
    (bare / "mosaic.tif").unlink()
    assert "by GPS alone" in littermap("compare", bare, out / "june", "--out", tmp_path / "change")
    assert statuses_at(tmp_path / "change", places)[1] == "persistent"


def test_mosaics_register_across_utm_zones(pair, tmp_path):
    run = Published.at(pair[0] / "may")
    with rasterio.open(run.mosaic) as file, WarpedVRT(file, crs=32631, add_alpha=True) as warped:
        profile = warped.profile | {"driver": "GTiff", "photometric": "rgb", "alpha": "yes"}
        with rasterio.open(tmp_path / "31.tif", "w", **profile) as turned:
            turned.write(warped.read())
    found = register(tmp_path / "31.tif", run.mosaic, run.visit(run.epsg).seen)
    assert found.shift_m == pytest.approx((0, 0), abs=0.05)


def test_mosaics_that_show_different_things_do_not_register(pair, tmp_path):
    run, other = Published.at(pair[0] / "may"), made_up_run(tmp_path, "x", settings=Settings())
    assert register(other / "mosaic.tif", run.mosaic, run.visit(run.epsg).seen) is None


def test_flights_that_cannot_be_compared_are_refused(littermap, tmp_path):
    here = made_up_run(tmp_path, "here")
    far = made_up_run(tmp_path, "far", survey=survey_of(photos=1, latitude=1, longitude=100))
    assert "share no ground" in littermap("compare", here, far, code=1)
    assert "two different flights" in littermap("compare", here, here.parent, code=1)
    assert "littermap run" in littermap("compare", here, tmp_path / "flights", code=1)


def test_comparing_again_leaves_no_statistics_of_the_old_rasters(pair, littermap, tmp_path):
    command = ("compare", pair[0] / "may", pair[0] / "june", "--out", tmp_path)
    littermap(*command)
    for raster in tmp_path.glob("*.tif"):
        with rasterio.open(raster) as file:
            file.stats()  # as QGIS does
    assert len(list(tmp_path.glob("*.aux.xml"))) == 2
    littermap(*command)
    assert not list(tmp_path.glob("*.aux.xml"))

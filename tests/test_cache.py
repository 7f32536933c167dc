import hashlib
import os
import shutil
import time

import numpy as np
import pytest

from pipeline import cache as cache_module
from pipeline import limits, parallel
from pipeline.cache import Cache
from pipeline.detect.search import Search
from pipeline.examination import Preview, examine_here
from pipeline.ingest import decode
from tests.unattended import copy_of, items_of, run

ENTRY = Preview(np.arange(3), np.array(1))


def test_no_photo_is_searched_twice(small_flight, tmp_path, monkeypatch):
    searched, search = [], Search.run
    monkeypatch.setattr(Search, "run", lambda *given: searched.append(1) or search(*given))
    park, spare = copy_of(small_flight, tmp_path / "park"), tmp_path / "spare"
    spare.mkdir()
    for photo in sorted(park.iterdir())[-2:]:
        shutil.move(photo, spare)

    def searches(**settings):
        searched.clear()
        run(park, tmp_path / "out", **settings)
        return len(searched)

    assert searches() == 7
    shutil.copytree(spare, park, dirs_exist_ok=True)
    assert searches() == 2
    min(park.iterdir()).rename(park / "renamed.jpg")
    assert searches(bandwidth_m=3) == 0
    assert searches(min_score=0.987) == 9


def test_an_interrupted_run_resumes_with_the_photos_that_are_left(small_flight, tmp_path):
    asked = []

    def four_then_stop(jobs, cache):
        yield from examine_here(jobs[:4], cache)
        raise KeyboardInterrupt

    def counting(jobs, cache):
        asked.extend(jobs)
        return examine_here(jobs, cache)

    photos, boxes = small_flight.photos, small_flight.boxes
    with pytest.raises(KeyboardInterrupt):
        run(photos, tmp_path, examine=four_then_stop, detections=boxes)
    resumed = run(photos, tmp_path, examine=counting, detections=boxes)
    assert len(asked) == 5
    assert items_of(resumed.folder).count("\n") == resumed.summary["items"] + 1


def test_a_thread_holds_one_photo_however_long_the_flight(small_flight, tmp_path, monkeypatch):
    made, new_canvas = [], decode.new_canvas
    monkeypatch.setattr(parallel, "worker_count", lambda: 2)
    monkeypatch.setattr(decode, "new_canvas", lambda *size: made.append(1) or new_canvas(*size))
    assert run(small_flight.photos, tmp_path).summary["photos_used"] == 9
    assert len(made) in (1, 2)


def test_only_changed_files_are_read_again(tmp_path, monkeypatch):
    read, digest = [], cache_module.file_digest
    monkeypatch.setattr(cache_module, "file_digest", lambda p: read.append(p) or digest(p))
    cache, one, two = Cache(tmp_path / "cache"), tmp_path / "1.jpg", tmp_path / "2.jpg"
    one.write_text("same")
    two.write_text("same")
    first = cache.digests(tmp_path, [one]) + cache.digests(tmp_path, [two])
    two.write_text("other")
    second = cache.digests(tmp_path, [one, two])
    assert first[0] == first[1] == second[0] != second[1]
    assert read == [one, two, two]


def test_raw_and_oversize_files_are_never_read_whole(small_flight, tmp_path, monkeypatch):
    park, boxes = copy_of(small_flight, tmp_path / "park"), small_flight.boxes
    largest = max(path.stat().st_size for path in (*park.iterdir(), boxes))
    monkeypatch.setattr(limits, "TEXT_FILE_BYTES", largest)
    monkeypatch.setattr(limits, "BYTES_PER_PHOTO", largest)
    for name, size in {"0.dng": 2000, "1.jpg": largest + 1, "2.srt": largest + 1}.items():
        (park / name).write_bytes(bytes(size))
    read, digest = set(), hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda f, by: read.add(f.name) or digest(f, by))
    assert run(park, tmp_path / "out", detections=boxes).summary["photos_used"] == 9
    assert read == set(map(str, (*park.glob("SIM_*"), boxes)))


def test_entries_unused_for_a_month_are_pruned(tmp_path):
    cache = Cache(tmp_path)
    for key, days in (("old", 31), ("recent", 29), ("used", 31)):
        cache.save(key, ENTRY)
        os.utime(cache.path(key), (time.time() - days * 86_400,) * 2)
    assert cache.has("used")
    cache.prune()
    assert [key for key in ("old", "recent", "used") if cache.has(key)] == ["recent", "used"]


def test_a_damaged_entry_is_dropped(tmp_path):
    cache = Cache(tmp_path)
    cache.save("key", ENTRY)
    cache.path("key").write_bytes(cache.path("key").read_bytes()[:100])
    with pytest.raises(OSError, match="was damaged"):
        cache.load("key", Preview)
    assert not cache.has("key")

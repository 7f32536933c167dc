"""Which of the flights in the data folder need a run."""

import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import LittermapError
from pipeline.fingerprint import fingerprint, inputs_in
from pipeline.ingest.folder import LOG_SUFFIXES, RESULTS_MARK, VIDEO_SUFFIXES, is_visible
from pipeline.publish.mission_folder import MissionFolder, MissionRecord, missions_in
from pipeline.publish.runs import fingerprint_of_latest, was_cut_short
from pipeline.settings import Settings, layered, site_settings

log = logging.getLogger(__name__)
UNCHANGED, COPYING, NO_PHOTOS = "unchanged", "still being copied", "no photos"


@dataclass(frozen=True)
class Candidate:
    source: Path
    mission: MissionFolder | None  # None until its first run

    @property
    def name(self) -> str:
        return (self.mission or self.source).name


class Night:
    def __init__(self, data: Path, out: Path) -> None:
        if not data.is_dir():
            raise LittermapError(f"The data folder {data} does not exist. Check the path.")
        site_settings(data)  # a fault in it is said once, not for each mission
        self._data, self._out = data.absolute(), out.resolve()
        self._records = dict(_live_records(out))
        self._by_source: dict[Path, list[MissionFolder]] = defaultdict(list)
        for mission, record in self._records.items():
            self._by_source[record.source].append(mission)
        present = filter(os.path.exists, self._by_source)
        self._above_sources = {parent for source in present for parent in source.parents}

    def candidates(self) -> list[Candidate]:
        """A mission that was running when a night died goes last, so it cannot starve the rest."""
        return sorted(
            self._within(self._data),
            key=lambda one: one.mission is not None and was_cut_short(one.mission.path),
        )

    def reason_to_leave(self, candidate: Candidate) -> str | None:
        """Ask just before its turn, since a night is long."""
        source, mission = candidate.source, candidate.mission
        site = site_settings(source.parent)
        if _is_being_copied(source, site.settle_s):
            return COPYING
        if mission is None:
            return None if self._holds_a_flight(source, site) else NO_PHOTOS
        with mission.locked():
            settings = mission.settings(site=site)
            now = fingerprint(source.resolve(), settings, mission.review(), mission.cache)
            return UNCHANGED if now == fingerprint_of_latest(mission.path) else None

    def _within(self, folder: Path) -> Iterator[Candidate]:
        """Each entry is one flight, unless earlier runs show that flights lie deeper in it."""
        for entry in filter(_may_be_a_flight, sorted(folder.iterdir())):
            real = entry.resolve()
            if real == self._out or folder.resolve().is_relative_to(real):
                continue
            known = self._by_source.get(real, [])
            yield from (Candidate(entry, mission) for mission in known)
            if real in self._above_sources:
                yield from (one for one in self._within(entry) if one.mission or not known)
            elif not known:
                moved = [m for m, record in self._records.items() if record.has_moved_to(real)]
                yield from [Candidate(entry, m) for m in moved] or [Candidate(entry, None)]

    def _holds_a_flight(self, source: Path, site: Settings) -> bool:
        """A folder of DEMs that the settings name does not."""
        layers = [site, *(layered(record.settings) for record in self._records.values())]
        named = {path for settings in layers for path in settings.files().values()}
        return any(
            path.suffix.lower() not in LOG_SUFFIXES
            for path in inputs_in(source)
            if path.resolve() not in named
        )


def _live_records(out: Path) -> Iterator[tuple[MissionFolder, MissionRecord]]:
    """A first run that was refused leaves a record, which must not make its folder a flight."""
    for mission in missions_in(out):
        try:
            record = mission.record()
        except LittermapError as error:
            log.warning("%s", error)
            continue
        has_run = mission.latest.exists() or was_cut_short(mission.path)
        if has_run or record.settings or record.config:
            yield mission, record


def _may_be_a_flight(entry: Path) -> bool:
    if not is_visible(entry.name) or entry.name in ("lost+found", "System Volume Information"):
        return False
    if entry.is_dir():
        return not os.path.lexists(entry / RESULTS_MARK)
    return entry.suffix.lower() in VIDEO_SUFFIXES


def _is_being_copied(source: Path, settle_s: float) -> bool:
    """Copy tools keep a file's old modification time, but not its change time.

    Hidden files count, since rsync writes to one. A wrong camera clock may lie far ahead.
    """
    now = time.time()
    paths = [str(source)]
    for folder, folders, files in os.walk(source):
        paths += (f"{folder}{os.sep}{name}" for name in folders + files)
    for path in paths:
        try:
            status = os.lstat(path)
        except FileNotFoundError:
            return True
        if any(abs(now - moment) < settle_s for moment in (status.st_ctime, status.st_mtime)):
            return True
    return False

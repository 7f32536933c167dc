"""Turns a folder into a flight: the photos that can be used, and why the others cannot."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline import limits
from pipeline.errors import UnusablePhoto
from pipeline.geometry.camera_file import read_lens
from pipeline.geometry.lens import Lens
from pipeline.ingest import makers
from pipeline.ingest.folder import (
    PHOTO_SUFFIXES,
    RAW_SUFFIXES,
    list_files,
    name_within,
    too_many_photos,
)
from pipeline.ingest.optics import tagged_lens
from pipeline.ingest.photo import Flight, Photo, Skipped
from pipeline.ingest.tags import Tags, read_tags
from pipeline.ingest.vetting import vetted
from pipeline.settings import Settings

Identify = Callable[[Path, Sequence[Path]], list[str]]  # a folder's files to their digests


def read_flight(source: Path, settings: Settings, identify: Identify) -> Flight:
    files = list_files(source, ignored=settings.files().values())
    paths = [path for path in files if path.suffix.lower() in PHOTO_SUFFIXES]
    if len(paths) > limits.PHOTOS:
        raise too_many_photos(source)
    lens = read_lens(settings.camera) if settings.camera else None
    photos, skipped = [], _raw_without_twin(source, files, {path.stem for path in paths})
    for path in paths:
        name = name_within(source, path)
        try:
            photos.append(_photo(path, name, lens, colour_only=not settings.detections))
        except UnusablePhoto as reason:
            skipped.append(Skipped(name, str(reason)))
    digests = identify(source, [photo.path for photo in photos])
    known = (replace(photo, digest=digest) for photo, digest in zip(photos, digests, strict=True))
    return vetted(Flight(tuple(known), tuple(skipped)), source)


def _photo(path: Path, name: str, lens: Lens | None, colour_only: bool) -> Photo:
    tags = read_tags(path)
    if colour_only:
        makers.check_shows_colour(tags)
    pose = makers.tagged_pose(tags)
    return Photo(
        name, path, "", makers.taken_at(tags), makers.camera_name(tags), _lens(tags, lens), pose
    )


def _lens(tags: Tags, given: Lens | None) -> Lens:
    return given.for_frame(tags.width, tags.height) if given else tagged_lens(tags)


def _raw_without_twin(source: Path, files: Sequence[Path], twins: Collection[str]) -> list[Skipped]:
    return [
        Skipped(name_within(source, path), "it is a raw file; export it as JPEG with its metadata")
        for path in files
        if path.suffix.lower() in RAW_SUFFIXES and path.stem not in twins
    ]

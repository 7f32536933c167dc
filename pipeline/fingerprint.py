"""Whether anything that a run's result depends on has changed since."""

from collections.abc import Iterator
from pathlib import Path

from pipeline.cache import file_stamp, key_of
from pipeline.detect.model_file import model_digest
from pipeline.ingest.folder import INPUT_SUFFIXES, list_files
from pipeline.review.verdicts import Review
from pipeline.settings import Settings


def fingerprint(source: Path, settings: Settings, review: Review) -> str:
    """Cheap: it reads no photo, only sizes and times."""
    inputs = [path for path in list_files(source) if path.suffix.lower() in INPUT_SUFFIXES]
    stamps = [(str(path), file_stamp(path)) for path in (*inputs, *_named_files(settings))]
    model = None if settings.detections else model_digest(settings.model)
    return key_of(stamps, model, settings.affecting_results(), review.digest())


def _named_files(settings: Settings) -> Iterator[Path]:
    """With their companions, since a shapefile is several files and QGIS saves to a journal."""
    for path in settings.files().values():
        yield path
        yield path.with_name(f"{path.name}-wal")
        yield from (path.with_suffix(suffix) for suffix in (".dbf", ".prj", ".tfw"))
        if path.is_dir():
            yield from list_files(path)

"""Reads what reviewers changed in finished runs, as QGIS left it, without touching their files."""

import logging
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import pandas
from pyarrow import ArrowInvalid

from pipeline import names
from pipeline.cache import file_stamp
from pipeline.errors import LittermapError
from pipeline.names import REJECTED, UNREVIEWED, VERDICTS
from pipeline.review.as_written import CORNERS, read_as_written
from pipeline.review.verdicts import FIELDS, Edit, Gathered, Review, ReviewedBox, heirs

log = logging.getLogger(__name__)
_TIMES = "littermap_edit_times"


def time_edits(geopackage: Path) -> None:
    """Makes the file itself note when each edit is made, whatever program makes it."""
    with closing(sqlite3.connect(geopackage)) as database, database:
        database.execute("BEGIN")
        database.execute(
            f"CREATE TABLE {_TIMES} (item_id, field, at, PRIMARY KEY (item_id, field))"
        )
        for layer in names.ITEM_LAYERS:
            for field in FIELDS:
                database.execute(
                    f"CREATE TRIGGER time_{layer}_{field} AFTER UPDATE OF {field} ON {layer} "
                    f"WHEN old.{field} IS NOT new.{field} BEGIN INSERT OR REPLACE INTO {_TIMES} "
                    f"VALUES (new.item_id, '{field}', (julianday('now') - 2440587.5) * 86400); END"
                )


def gather_edits(review_file: Path, runs: Sequence[Path]) -> Review:
    """Brings the review file up to date with the runs, and returns it."""
    review = Review.load(review_file)
    changed = False
    for run in runs:
        last = review.gathered.get(run.name, Gathered())
        stamp = [file_stamp(path) for path in _with_journal(run / names.GEOPACKAGE)]
        if stamp == last.stamp or not (stamp[0] and (run / names.AS_WRITTEN).exists()):
            continue
        try:
            written = read_as_written(run)
            _record(review, written, _new_edits(run / names.GEOPACKAGE, written, last))
        except (sqlite3.DatabaseError, ArrowInvalid) as error:
            log.warning("Cannot read edits from %s: %s", run / names.GEOPACKAGE, error)
            continue
        last.stamp, review.gathered[run.name], changed = stamp, last, True
    if changed:
        review.gathered = {
            r.name: review.gathered[r.name] for r in runs if r.name in review.gathered
        }
        review.save(review_file)
    return review


def _with_journal(file: Path) -> list[Path]:
    return [file, *(file.with_name(f"{file.name}-{kind}") for kind in ("wal", "journal"))]


def _new_edits(file: Path, written: pandas.DataFrame, last: Gathered) -> dict[int, dict[str, Edit]]:
    """By item and field. Also notes them in `last`."""
    layers, times = _read(file)
    saved_at = max(stamp[1] for stamp in map(file_stamp, _with_journal(file)) if stamp) / 1e9
    made: dict[int, dict[str, Edit]] = {}
    items = written.drop_duplicates("item_id")[["item_id", "layer", *FIELDS]]
    for item_id, layer, *values in items.to_numpy().tolist():
        if layer not in layers:
            continue
        fields = dict(zip(FIELDS, values, strict=True))
        moved = (rows[item_id] for rows in layers.values() if item_id in rows)
        # To delete an item is to reject it.
        now = layers[layer].get(item_id) or next(moved, fields | {"verdict": REJECTED})
        for field in FIELDS:
            key, value = f"{item_id}/{field}", _cleaned(file, item_id, field, now[field])
            before, at = last.edits.get(key), times.get((item_id, field), 0)
            was, was_at = (before.value, before.at) if before else (fields[field].strip(), 0)
            if value and (value != was or at > was_at):
                edit = Edit(value=value, at=at if at > was_at else saved_at)
                last.edits[key] = made.setdefault(item_id, {})[field] = edit
    return made


def _record(review: Review, written: pandas.DataFrame, made: dict[int, dict[str, Edit]]) -> None:
    """An edit goes to the reviewed box that its own box took over from. The newest wins."""
    by_photo = review.by_photo()
    edited_photos = written.loc[written["item_id"].isin(made), "digest"]
    for digest, shown in written[written["digest"].isin(edited_photos)].groupby("digest"):
        known, corners = by_photo[digest], shown[CORNERS].to_numpy()
        heir, likeness = heirs(known, corners)
        forebears = {heir[index]: known[index] for index in likeness.argsort()}
        for place, row in enumerate(shown.to_dict("records")):
            if not (edits := made.get(row["item_id"])):
                continue
            if (box := forebears.get(place)) is None:
                box = ReviewedBox.model_validate(row | {"corners": corners[place].tolist()})
                review.boxes.append(box)
            for field, edit in edits.items():
                if field not in box.edits or edit.at >= box.edits[field].at:
                    box.edits[field] = edit


def _cleaned(file: Path, item_id: int, field: str, value: object) -> str:
    text = str(value or "").strip()
    if field != "verdict":
        return text
    if (verdict := text.lower() or UNREVIEWED) not in VERDICTS:
        raise LittermapError(
            f"{file}: item {item_id} has the verdict {text!r}. "
            f"Set it to one of {', '.join(VERDICTS)}."
        )
    return verdict


def _read(file: Path) -> tuple[dict[str, dict[int, dict[str, str]]], dict[tuple[int, str], float]]:
    """Works on a copy, since opening the file itself may fold its journal into it."""
    with tempfile.TemporaryDirectory() as scratch:
        for path in filter(Path.exists, _with_journal(file)):
            shutil.copyfile(path, Path(scratch, path.name))
        with closing(sqlite3.connect(Path(scratch, file.name))) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            layers = {
                layer: {
                    item_id: dict(zip(FIELDS, values, strict=True))
                    for item_id, *values in database.execute(
                        f"SELECT item_id, {', '.join(FIELDS)} FROM {layer}"
                    )
                }
                for layer in tables.intersection(names.ITEM_LAYERS)
            }
            rows = database.execute(f"SELECT * FROM {_TIMES}") if _TIMES in tables else []
            return layers, {(item_id, field): at for item_id, field, at in rows}

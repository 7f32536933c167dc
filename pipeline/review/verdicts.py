"""A mission's review file. Edits are keyed by photo content and box, not by run or item."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from pipeline.cache import key_of
from pipeline.detect.boxes import ious
from pipeline.files import write_json
from pipeline.validation import read_json

UNREVIEWED, CONFIRMED, REJECTED = VERDICTS = ("unreviewed", "confirmed", "rejected")
FIELDS = ("verdict", "class")
_SAME_BOX_IOU = 0.5


class Edit(BaseModel):
    value: str
    at: float  # seconds since 1970


class Box(BaseModel):
    digest: str
    photo: str  # its name at the time, for people
    corners: tuple[float, float, float, float]
    name: str
    score: float


class ReviewedBox(Box):
    edits: dict[str, Edit] = {}

    @property
    def verdict(self) -> str:
        return self.edits["verdict"].value if "verdict" in self.edits else UNREVIEWED

    @property
    def kind(self) -> str:
        return self.edits["class"].value if "class" in self.edits else self.name


class Gathered(BaseModel):
    """How a run's GeoPackage stood when it was last read."""

    stamp: list[list[int]] = []
    edits: dict[str, Edit] = {}  # by item id and field


class Review(BaseModel):
    format_version: int = Field(1, le=1)
    boxes: list[ReviewedBox] = []
    gathered: dict[str, Gathered] = {}

    @classmethod
    def load(cls, path: Path) -> "Review":
        return read_json(cls, path) if path.exists() else cls()

    def save(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"), indent=None)

    def digest(self) -> str:
        return key_of(self.boxes)

    def by_photo(self) -> dict[str, list[ReviewedBox]]:
        grouped = defaultdict(list)
        for box in self.boxes:
            grouped[box.digest].append(box)
        return grouped

    def record(self, edits: list[tuple[Box, str, Edit]]) -> None:
        """Each is a box, a field and what was said. The newest edit of a field wins."""
        grouped = self.by_photo()
        for box, field, edit in edits:
            known = grouped[box.digest]
            likeness = ious(
                np.array([box.corners]), np.reshape([k.corners for k in known], (-1, 4))
            )[0]
            same = [index for index, one in enumerate(known) if one.corners == box.corners]
            if same or (likeness > _SAME_BOX_IOU).any():
                reviewed = known[same[0] if same else likeness.argmax()]
            else:
                reviewed = ReviewedBox(**box.model_dump())
                known.append(reviewed)
                self.boxes.append(reviewed)
            if field not in reviewed.edits or edit.at >= reviewed.edits[field].at:
                reviewed.edits[field] = edit

"""How TACO's 60 categories, and other datasets' catch-all names, map to our classes."""

from collections.abc import Collection

from pipeline.detect.classes import OTHER_LITTER

# Boxes that say "litter" and no more, such as UAVVaste's.
UNKNOWN_KIND = "litter"
_CATCH_ALL = {"litter", "rubbish", "trash", "garbage", "waste", "unlabeled litter"}

_TACO_MARK = "Unlabeled litter"
_TACO = {
    "plastic_bottle": ["Clear plastic bottle", "Other plastic bottle"],
    "plastic_bag": ["Garbage bag", "Single-use carrier bag", "Polypropylene bag"],
    "cardboard_box": ["Corrugated carton", "Other carton", "Pizza box", "Egg carton"],
    "metal_can": ["Drink can", "Food Can", "Aerosol"],
    "cigarette_butt": ["Cigarette"],
    # From the air these cannot be told from a bag or a plastic bottle, so they teach no kind.
    UNKNOWN_KIND: ["Plastic film", "Glass bottle", _TACO_MARK],
}
_CLASS_OF_TACO = {theirs: ours for ours, names in _TACO.items() for theirs in names}


def class_names(categories: Collection[str]) -> dict[str, str]:
    """Our name for each of one dataset's categories. A user's own names are kept."""
    if _TACO_MARK in categories:
        return {name: _CLASS_OF_TACO.get(name, OTHER_LITTER) for name in categories}
    return {name: UNKNOWN_KIND if name.lower() in _CATCH_ALL else name for name in categories}

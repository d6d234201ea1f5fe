"""The four labels, and the detector classes that belong to each."""

import re
from collections.abc import Collection, Iterable
from typing import Literal, get_args

from unstill.core.errors import UsageError

Label = Literal["person", "vehicle", "animal", "unknown"]
LABELS: tuple[Label, ...] = get_args(Label)

# The class names of COCO, VOC, Objects365, Open Images, VisDrone and the camera-trap detectors.
_CLASS_NAMES: dict[Label, str] = {
    "person": "person, people, human, pedestrian, man, woman, boy, girl, child, rider, cyclist",
    "vehicle": """vehicle, car, suv, van, taxi, bus, truck, pickup truck, heavy truck, fire truck, sports car,
        land vehicle, machinery vehicle, tractor, trailer, bicycle, bike, tricycle, motorcycle, motorbike, motor,
        ambulance, scooter, train, tram, boat, ship, sailboat, watercraft, airplane, aeroplane, aircraft, helicopter""",
    "animal": """animal, mammal, bird, wild bird, cat, dog, horse, sheep, cow, cattle, bull, goat, pig, donkey, camel,
        elephant, bear, brown bear, zebra, giraffe, antelope, deer, elk, moose, boar, wild boar, fox, wolf, coyote,
        lynx, bobcat, lion, tiger, leopard, raccoon, badger, skunk, opossum, otter, hedgehog, rabbit, hare, squirrel,
        rodent, rat, monkey, kangaroo, chicken, duck, goose, swan, pigeon, turkey, owl, fish, snake, lizard, turtle""",
}
_LABEL_BY_CLASS = {name.strip(): label for label, names in _CLASS_NAMES.items() for name in names.split(",")}
_PLURALS = {"people": "person", "persons": "person", "vehicles": "vehicle", "animals": "animal"}


def get_label(class_name: str) -> Label:
    """Return the label of a detector's class.

    Examples
    --------
    >>> get_label("Pickup_Truck"), get_label("bench")
    ('vehicle', 'unknown')
    """
    return _LABEL_BY_CLASS.get(re.sub(r"[_-]", " ", class_name.lower()), "unknown")


def is_label_selected(label: str, classes: Collection[str], keep_unknown: bool) -> bool:
    """Return whether the filter `classes` passes `label`. An empty filter passes all."""
    return not classes or label in classes or (keep_unknown and label == "unknown")


def parse_labels(values: str | Iterable[str] | None) -> tuple[Label, ...]:
    """Parse labels from a list or from separated text, in any letter case.

    Examples
    --------
    >>> parse_labels("Animals, person")
    ('person', 'animal')
    """
    if not isinstance(values := values or (), Iterable):
        raise UsageError(f"classes must be text or a list of labels, not {values!r}.")
    text = values if isinstance(values, str) else ",".join(map(str, values))
    names = [_PLURALS.get(name, name) for name in re.findall(r"[^\s,;]+", text.lower())]
    for name in names:
        if name not in LABELS:
            hint = f" {name!r} is labelled {label!r}." if (label := get_label(name)) != "unknown" else ""
            raise UsageError(f"classes: {name!r} is not one of {', '.join(LABELS)}.{hint}")
    return tuple(label for label in LABELS if label in names)

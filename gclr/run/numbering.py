"""A class keeps its number through corrections. Until the first, that is its place in the summary's list."""

from collections.abc import Mapping
from typing import Any


def class_numbers(summary: Mapping[str, Any]) -> list[int]:
    return [each.get("number", place) for place, each in enumerate(summary["classes"])]


def places_by_number(summary: Mapping[str, Any]) -> list[int]:
    """For every number ever given out, the place of its class, or of the class that it was merged into."""
    places = {
        number: place
        for place, (each, own) in enumerate(zip(summary["classes"], class_numbers(summary), strict=True))
        for number in (own, *each.get("absorbed", ()))
    }
    return [places[number] for number in range(len(places))]

"""A name and a description for each class: the part of a result that people read and edit."""

from typing import Self

import pydantic
import yaml

from gclr.settings import StrictModel


class Concept(StrictModel):
    name: str = pydantic.Field(min_length=1)
    description: str = ""


class Codebook(StrictModel):
    classes: tuple[Concept, ...]

    @pydantic.model_validator(mode="after")
    def _check_unique(self) -> Self:
        if len(set(self.names)) < len(self.names):
            raise ValueError("class names must be unique")
        return self

    @property
    def names(self) -> list[str]:
        return [concept.name for concept in self.classes]

    def to_yaml(self) -> str:
        return yaml.safe_dump(self.model_dump(mode="json"), sort_keys=False, allow_unicode=True, width=110)

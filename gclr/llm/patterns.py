"""For decoders that cannot follow a schema's patterns: they get it without, and their texts are cut to fit."""

import json
import re
from typing import Any

Schema = dict[str, Any]


def without_patterns(schema: Schema, root: Schema | None = None) -> Schema:
    """Azure refuses them, and xgrammar cannot compile one as long as a sentence."""
    schema = resolved(schema, root := root or schema)
    if schema["type"] == "array":
        return {"type": "array", "items": without_patterns(schema["items"], root)}
    if schema["type"] != "object":
        return {name: schema[name] for name in ("type", "enum") if name in schema}
    fields = {name: without_patterns(each, root) for name, each in schema["properties"].items()}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def resolved(field: Schema, root: Schema) -> Schema:
    return root["$defs"][field["$ref"].rpartition("/")[2]] if "$ref" in field else field


def longest_match(field: Schema) -> int | None:
    """In characters."""
    found = re.search(r",(\d+)\}", field.get("pattern", ""))
    return int(found[1]) if found else None


def held_to(schema: Schema, fields: dict[str, Any]) -> str:
    """As JSON, with each text ending about where decoding under its pattern would have."""
    return json.dumps(_held(schema, fields, schema))


def _held(field: Schema, value: Any, root: Schema) -> Any:
    field = resolved(field, root)
    if "properties" in field and isinstance(value, dict):
        return {name: _held(each, value[name], root) for name, each in field["properties"].items() if name in value}
    if "items" in field and isinstance(value, list):
        return [_held(field["items"], each, root) for each in value]
    return _cut(field, value)


def _cut(field: Schema, value: Any) -> Any:
    if "pattern" not in field or not isinstance(value, str | list):
        return value
    text = value if isinstance(value, str) else ", ".join(map(str, value))
    text = " ".join(text.replace('"', "'").replace("\\", " ").split())
    ends = range(min(len(text), (longest_match(field) or len(text)) + 1), 0, -1)
    between_words = [end for end in ends if text[end : end + 1] in ("", " ")]
    fitting = (text[:end] for end in (*between_words, *ends) if re.match(field["pattern"], text[:end]))
    return next(fitting, text[: ends.start])

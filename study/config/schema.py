"""Describes methods' parameters and study files in JSON Schema, for `study list` and for editors."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pydantic import TypeAdapter

from study.config.params import Common, find_method
from study.config.sections import StudySpec
from study.config.value_text import value_text

Schema = dict[str, Any]


def method_parameters(method: str) -> dict[str, Schema]:
    """Each parameter's type and default, and `after_training` if its values share one fit."""
    config = find_method(method).Config
    described = _properties(config)
    for field in dataclasses.fields(config):
        if field.metadata.get("after_training"):
            described[field.name]["after_training"] = True
    return described


def common_parameters() -> dict[str, Schema]:
    return {name: schema for name, schema in _properties(Common).items() if name != "method"}


def study_schema(methods: Iterable[str]) -> Schema:
    """Other parameters than those of `methods` are let through: they may belong to a user's own method."""
    parameters = _all_parameters(list(methods))
    schema = StudySpec.model_json_schema()
    definitions, settings = schema["$defs"], {"$ref": "#/$defs/Parameters"}
    definitions["Parameters"] = {"type": "object", "properties": parameters}
    # The short forms are read by validators, which pydantic cannot describe.
    definitions["DataSpec"] = {"anyOf": [{"type": "string"}, definitions["DataSpec"]]}
    definitions["SplitSpec"] = {"anyOf": [{"const": "official"}, definitions["SplitSpec"]]}
    definitions["PretrainingSpec"]["properties"]["params"] = settings
    schema["properties"]["params"] = settings
    schema["properties"]["grid"] = {
        "type": "object",
        "properties": {
            name: {"type": "array", "minItems": 1, "items": {"$ref": f"#/$defs/Parameters/properties/{name}"}}
            for name in parameters
        },
        "additionalProperties": {"anyOf": [{"type": "array"}, {"type": "object", "additionalProperties": settings}]},
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "A medsweep study"}


def _all_parameters(methods: list[str]) -> dict[str, Schema]:
    """Methods may give one name different types and defaults; the description tells which has which."""
    types: dict[str, list[Schema]] = defaultdict(list)
    defaults: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for method in methods:
        for name, schema in method_parameters(method).items():
            kind = {key: value for key, value in schema.items() if key not in ("default", "after_training")}
            if kind not in types[name]:
                types[name].append(kind)
            defaults[name][value_text(schema.get("default"))].append(method)
    own = {
        name: {
            "anyOf": kinds,
            "description": "Default: " + "; ".join(f"{v} ({', '.join(m)})" for v, m in defaults[name].items()),
        }
        for name, kinds in types.items()
    }
    method_name = {"anyOf": [{"enum": methods}, {"type": "string", "pattern": r"^[\w.]+:[\w.]+$"}]}
    return {"method": method_name, **common_parameters(), **own}


def _properties(config: type) -> dict[str, Schema]:
    schema = TypeAdapter(config).json_schema()
    described = {}
    for name, own in schema["properties"].items():
        named_type = schema.get("$defs", {}).get(own.get("$ref", "").rpartition("/")[2], {})
        described[name] = {key: value for key, value in (named_type | own).items() if key not in ("title", "$ref")}
    return described


def show_type(schema: Schema) -> str:
    if "anyOf" in schema:
        return " | ".join(map(show_type, schema["anyOf"]))
    if "const" in schema:
        return value_text(schema["const"])
    return " | ".join(map(value_text, schema["enum"])) if "enum" in schema else schema.get("type", "any")

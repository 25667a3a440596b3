"""Reads a study file, and applies `--demo` and `--set` to it."""

import copy
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from study.config.sections import BUDGET, StudySpec
from study.config.strict_yaml import MOST_BYTES, parse_yaml
from study.config.validation import explain
from study.errors import StudyError, require_known

# Their values are taken as typed: to YAML, `*.txt`, `01`, `yes` and `a #1` all mean something else.
_TEXT_KEYS = re.compile(
    r"description|select|((.*\.)?data|external\.[^.]+)(\.(name|table|positive|patient_pattern|rename\..+|columns\..+))?"
)


def _validate(document: Any, where: str) -> StudySpec:
    try:
        return StudySpec.model_validate(document)
    except ValidationError as error:
        raise explain(error, where) from None


def read_spec(path: Path) -> StudySpec:
    with path.open("rb") as file:
        document = parse_yaml(file.read(MOST_BYTES + 1), path.name)
    if not isinstance(document, dict):
        found = "and it is empty" if document is None else f"not {str(document)[:60]!r}"
        raise StudyError(f"{path.name} must hold keys such as data and params, {found}.")
    return _validate({key: value for key, value in document.items() if value is not None}, path.name)


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as overrides. Values are YAML, and commas make a list."""
    overrides = {}
    for setting in settings:
        key, _, text = (part.strip() for part in setting.partition("="))
        if not key or not text:
            raise StudyError(f"--set takes KEY=VALUE, not {setting!r}.")
        is_yaml = text[0] in "[{'\"" or text == "null"
        if _TEXT_KEYS.fullmatch(key) and not is_yaml:
            overrides[key] = text
        else:
            overrides[key] = parse_yaml(f"[{text}]" if "," in text and not is_yaml else text, f"--set {key}")
    return overrides


def override(spec: StudySpec, overrides: Mapping[str, Any], where: str) -> StudySpec:
    """A field's name, dotted or not, sets that field. Any other key is an axis or a parameter."""
    document, pinned = copy.deepcopy(spec.model_dump(exclude_unset=True)), {}
    for key, value in overrides.items():
        *parents, leaf = key.split(".")
        if key in StudySpec.model_fields and value is None:
            document.pop(key, None)
        elif parents or key in StudySpec.model_fields:
            section = document
            for parent in parents:
                section[parent] = section.get(parent) or {}
                section = section[parent]
                if not isinstance(section, dict):
                    raise StudyError(f"In {where}, {key} cannot be set, since {parent} has no keys.")
            section[leaf] = value
        else:
            pinned[key] = value
    document = _validate(document, where).model_dump(exclude_unset=True)
    for key, value in pinned.items():
        (document.get("search") or {}).get("space", {}).pop(key, None)
        _set_parameter(document.setdefault("params", {}), document.setdefault("grid", {}), key, value)
    _overrule_arms(document, pinned)
    return _validate(document, where)


def _set_parameter(params: dict[str, Any], grid: dict[str, Any], key: str, value: Any) -> None:
    is_axis = isinstance(value, list | dict)
    values = value if is_axis else [value]
    if isinstance(arms := grid.get(key), dict) and isinstance(values, list):
        for name in values:
            require_known(str(name), arms, f"{key} must be one of its arms")
        grid[key] = {str(name): arms[str(name)] for name in values}
    elif key in grid or is_axis:
        params.pop(key, None)
        grid[key] = values
    else:
        params[key] = value


def _overrule_arms(document: dict[str, Any], pinned: dict[str, Any]) -> None:
    """Remove the pinned parameters from each arm. An arm that this changes is renamed, so that the row `vgg16` cannot
    show a ResNet's scores.

    A shorter budget does not change what an arm is.
    """
    baseline = document.get("baseline", {})
    for axis, arms in document.get("grid", {}).items():
        if isinstance(arms, dict) and all(isinstance(arm, dict) for arm in arms.values()):
            renamed = {}
            for name, arm in arms.items():
                lost = [key for key in pinned if key in arm and arm[key] != pinned[key] and key not in BUDGET]
                label = f"{name} ({', '.join(lost)} overridden)" if lost else name
                renamed[label] = {key: value for key, value in arm.items() if key not in pinned}
                if str(baseline.get(axis)) == name:
                    baseline[axis] = label
            document["grid"][axis] = renamed

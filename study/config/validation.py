"""The base of every section of a study file, and pydantic's errors as one plain sentence."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from study.errors import StudyError, suggestion

_QUOTE = "; YAML reads yes, no, on and off as true or false, so put such a word in quotes"
_LONGEST = 400


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no key {key!r}{suggestion(key, cls.model_fields)}")
            refuse_boolean(key, value, cls.model_fields[key].annotation)
        return given


def refuse_boolean(name: str, value: object, annotation: object) -> None:
    """pydantic would take YAML's `yes` for the number 1."""
    if isinstance(value, bool) and not re.search(r"\b(bool|Any)\b", str(annotation)):
        hint = _QUOTE if re.search(r"\b(str|Literal)\b", str(annotation)) else ""
        raise ValueError(f"{name} is not a yes-or-no setting, so it cannot be {str(value).lower()}{hint}")


def explain(error: ValidationError, where: str) -> StudyError:
    # Of a union's errors, the deepest is about the form that the user meant.
    first = error.errors()[0]
    problem = max((e for e in error.errors() if e["loc"][:2] == first["loc"][:2]), key=lambda e: len(e["loc"]))
    path = ".".join(str(part) for part in problem["loc"] if not re.search(r"[\[\]]", str(part)))
    value = problem["input"]
    if problem["type"] == "value_error":
        text = f"{path + ': ' if path else ''}{problem['ctx']['error']}"
    elif problem["type"] == "missing":
        text = f"{path} is required"
    else:
        rule = problem["msg"].replace("Input should", "must").partition(", unable")[0].partition(", got")[0]
        text = f"{path} {rule}, not {value!r:.100}"
        if problem["type"] == "string_type" and isinstance(value, bool):
            text += _QUOTE
        if problem["type"] == "literal_error":
            text += suggestion(value, re.findall(r"'([^']*)'", problem["ctx"]["expected"]))
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]} … {text[-_LONGEST // 2 :]}"
    return StudyError(f"In {where}, {text}{'' if text.endswith(('.', '?')) else '.'}")

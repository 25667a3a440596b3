"""Keeps several groups of named arrays in one flat mapping, as weight files need."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def with_prefix(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    return {prefix + name: value for name, value in values.items()}


def under_prefix(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """The inverse of `with_prefix`: the entries whose names start with `prefix`, without it."""
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}

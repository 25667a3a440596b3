"""A parameter's value in words, the same on the console, in tables and in charts."""

BUDGET = ("epochs", "steps")
"""Either can end a fit."""


def value_text(value: object) -> str:
    """As a study file would have it."""
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def setting_name(axis: str, value: object) -> str:
    """Names speak for themselves; numbers and the like need their axis."""
    return value if isinstance(value, str) and value != "none" else f"{axis}={value_text(value)}"

"""A parameter's value in words, the same on the console, in tables and in charts."""


def value_text(value: object) -> str:
    """As it is written in a study file."""
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def setting_name(axis: str, value: object) -> str:
    """A text value is shown alone, and any other with its axis: `resnet18`, but `lr=0.001`."""
    return value if isinstance(value, str) and value != "none" else f"{axis}={value_text(value)}"

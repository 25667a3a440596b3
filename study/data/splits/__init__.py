"""Training, validation and test sets that keep each group together. docs/splits.md gives the rules."""

from study.data.splits.rules import Split, make_split

__all__ = ["Split", "make_split"]

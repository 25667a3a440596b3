"""The `analysis` and `paper` sections of a study file."""

from study.validation import Section


class AnalysisSpec(Section):
    """`metrics` are the columns of the tables that people read; the Parquet and CSV files have them all."""

    metrics: list[str] = ["accuracy", "precision", "sensitivity", "specificity", "f1", "auc"]


class PaperSpec(Section):
    title: str

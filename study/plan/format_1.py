"""What a plan of format 1 does not say about itself, and its report must."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from study.config.sections import StudySpec
from study.data.summary import DataSummary


def with_pooling(data: DataSummary, spec: StudySpec, folder: Path) -> DataSummary:
    """In format 1, every split but `official` pooled the dataset's published sets, also by default."""
    # These imports are slow, and `study status` needs them for no other plan.
    import pandas as pd

    from study.data.splits.findings import pooled_finding
    from study.data.splits.published import published_test

    with contextlib.suppress(FileNotFoundError):
        sides = pd.read_parquet(folder / "images.parquet", columns=["official"])["official"]
        if not spec.split.official and published_test(sides.unique()):
            return replace(data, findings=(*data.findings, pooled_finding(data.images)))
    return data


def exported_weights(spec: StudySpec) -> list[str]:
    """Format 1 checked no exported model for overlap. Its weights are known here by the name that it gave them."""
    settings = [*spec.settings(), *(pretraining.params for pretraining in spec.pretraining.values())]
    named = {str(setting.get("weights")) for setting in settings}
    return sorted(name for name in named if re.fullmatch(r"repeat-\d+\.safetensors", Path(name).name))

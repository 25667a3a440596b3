"""What `mlflow.pyfunc.load_model` loads: MLflow calls `_load_pyfunc` with the exported folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from study.errors import StudyError
from study.export.images import is_dataset
from study.export.model import Model


class _PyFunc:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: Any, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """A row for each file in the column `image`, in its order."""
        paths = [str(path) for path in np.ravel(model_input["image"])]
        if other := next((path for path in paths if is_dataset(Path(path))), None):
            raise StudyError(f"Each row must name one image file, not {other!r}.")
        at_threshold, windowed = (bool((params or {}).get(name)) for name in ("at_threshold", "windowed"))
        predictions = self._model.predict(paths, at_threshold, windowed=windowed)
        if predictions.skipped:
            raise StudyError(next(iter(predictions.skipped.values())))
        return predictions.table.set_index("image").loc[paths].reset_index()


def _load_pyfunc(path: str) -> _PyFunc:
    return _PyFunc(Model.load(path))

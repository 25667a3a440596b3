"""predictions.parquet, built in Arrow: a large study has millions of rows, but few distinct strings."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from study.analysis.caveats import marks
from study.analysis.trials import TrialResult
from study.data.manifest import label_of

if TYPE_CHECKING:
    from study.analysis.results import Results

_TEXTS = ("trial", "split", "image", "label", "predicted")
_SCHEMA = pa.schema(
    dict.fromkeys(_TEXTS, pa.string()) | {"scores": pa.list_(pa.float64()), "caveats": pa.string()},
)
_BATCH_SCORES = 2_000_000


def predictions_frame(results: "Results") -> pd.DataFrame:
    return pa.concat_tables([_SCHEMA.empty_table(), *_batches(results)]).to_pandas()


def write_predictions(path: Path, results: "Results") -> None:
    with pq.ParquetWriter(path, _SCHEMA, use_dictionary=[*_TEXTS, "caveats"]) as writer:
        for batch in _batches(results):
            writer.write_table(batch)


def _batches(results: "Results") -> Iterator[pa.Table]:
    finished = [result for result in results.by_trial.values() if result.scored]
    totals = itertools.accumulate(sum(part.scores.size for part in result.scored.values()) for result in finished)
    for _, batch in itertools.groupby(zip(totals, finished, strict=True), lambda pair: pair[0] // _BATCH_SCORES):
        yield _table(results, [result for _, result in batch])


def _table(results: "Results", trials: list[TrialResult]) -> pa.Table:
    plan, images = results.plan, results.images
    parts = [(result.trial, name, part) for result in trials for name, part in result.scored.items()]
    owner = np.repeat(np.arange(len(parts)), [len(part.rows) for *_, part in parts])
    rows, scores, predicted = (
        np.concatenate([getattr(part, name) for *_, part in parts]) for name in ("rows", "scores", "predicted")
    )
    names: Sequence[str] = plan.data.classes
    if plan.data.multilabel:
        packed = np.packbits(predicted > 0, axis=1)
        _, first, codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
        names, predicted = [label_of(itertools.compress(plan.data.classes, row)) for row in predicted[first]], codes
    columns = [
        _spread([trial.id for trial, *_ in parts], owner),
        _spread([name for _, name, _ in parts], owner),
        _spread(images["image"].tolist(), rows),
        _spread(images["label"].tolist(), rows),
        _spread(names, predicted),
        pa.FixedSizeListArray.from_arrays(scores.ravel(), scores.shape[1]),
        _spread([marks(plan, [plan.cells[trial.cell]]) for trial, *_ in parts], owner),
    ]
    return pa.table(columns, schema=_SCHEMA)


def _spread(texts: Sequence[str], codes: np.ndarray) -> pa.Array:
    return pa.array(texts, pa.string()).take(codes)

"""predictions.parquet, built in Arrow: a large study has millions of rows, but few distinct strings."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from study.analysis.caveats import marks
from study.analysis.outcomes import Outcomes
from study.analysis.scored import Scored
from study.analysis.trials import TrialResult
from study.data.readers.image_list import label_of

_TEXTS = ("trial", "split", "image", "label", "predicted")
_SCHEMA = pa.schema(
    dict.fromkeys(_TEXTS, pa.string()) | {"scores": pa.list_(pa.float64()), "caveats": pa.string()},
)
_BATCH_SCORES = 2_000_000


def predictions_frame(results: Outcomes) -> pd.DataFrame:
    return pa.concat_tables([_SCHEMA.empty_table(), *_batches(results)]).to_pandas()


def write_predictions(path: Path, results: Outcomes) -> None:
    with pq.ParquetWriter(path, _SCHEMA, use_dictionary=[*_TEXTS, "caveats"]) as writer:
        for batch in _batches(results):
            writer.write_table(batch)


def _batches(results: Outcomes) -> Iterator[pa.Table]:
    finished = [result for result in results.by_trial.values() if result.scored]
    totals = itertools.accumulate(sum(part.scores.size for part in _sets(result).values()) for result in finished)
    for _, batch in itertools.groupby(zip(totals, finished, strict=True), lambda pair: pair[0] // _BATCH_SCORES):
        yield _table(results, [result for _, result in batch])


def _sets(result: TrialResult) -> dict[str, Scored]:
    return result.scored | result.external


def _table(results: Outcomes, trials: list[TrialResult]) -> pa.Table:
    plan, tables = results.plan, [results.cases, *results.cohort_cases.values()]
    cases = pd.concat([table[["image", "label"]] for table in tables])
    first_rows = dict(zip(results.cohort_cases, itertools.accumulate(map(len, tables)), strict=False))
    parts = [(result.trial, name, part) for result in trials for name, part in _sets(result).items()]
    owner = np.repeat(np.arange(len(parts)), [len(part.cases) for *_, part in parts])
    rows = np.concatenate([part.cases + first_rows.get(name, 0) for _, name, part in parts])
    scores, predicted = (
        np.concatenate([getattr(part, name) for *_, part in parts]) for name in ("scores", "predicted")
    )
    names: Sequence[str] = plan.data.classes
    if plan.data.multilabel:
        packed = np.packbits(predicted > 0, axis=1)
        _, first, codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
        names = [label_of(itertools.compress(plan.data.classes, row)) for row in predicted[first]]
        predicted = codes
    columns = [
        _spread([trial.id for trial, *_ in parts], owner),
        _spread([name for _, name, _ in parts], owner),
        _spread(cases["image"].tolist(), rows),
        _spread(cases["label"].tolist(), rows),
        _spread(names, predicted),
        pa.FixedSizeListArray.from_arrays(scores.ravel(), scores.shape[1]),
        _spread([marks(plan, [plan.cells[trial.cell]]) for trial, *_ in parts], owner),
    ]
    return pa.table(columns, schema=_SCHEMA)


def _spread(texts: Sequence[str], codes: np.ndarray) -> pa.Array:
    return pa.array(texts, pa.string()).take(codes)

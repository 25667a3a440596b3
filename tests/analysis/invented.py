"""Studies with invented outputs: a real plan and a real store, and no training."""

from collections import defaultdict

import numpy as np
import pandas as pd

from study.analysis.results import collect_results
from study.config.grid import expand
from study.config.sections import StudySpec
from study.data.dataset import Dataset
from study.data.images.pixels import Pixels
from study.data.summary import DataSummary, Finding
from study.plan.planned import PlannedStudy
from study.plan.planner import Planner
from study.store.output import Output, StudyFolder
from study.store.records import Record
from trainables.metrics import indicators

TWO_METHODS = {"grid": {"method": ["classifier", "auxcnn"]}, "baseline": {"method": "classifier"}}
LEAK = Finding("split_overlap_patients", "warning", "In several sets.", 1234)
ODD = ("<script>document.title=1</script>", r"$5 & 10% \bf{x}_1 ^~#", "=1+1", "[a]|*b* `c` {{7*7}}", '_λ é 肺 -- "q"')


def dataset(
    store,
    classes=("clear", "spot"),
    positive=1,
    patients=150,
    multilabel=False,
    named=True,
    findings=(),
    published=False,
    columns=None,
):
    """Two images per patient. If `published`, the last fifth of the patients are the dataset's own test set.

    `columns` has further columns of the cases, each with values that the patients take in turn.
    """
    rng, patient = np.random.default_rng(0), np.arange(2 * patients) // 2
    labels = (rng.random((patients, len(classes))) < 0.4).astype(int)[patient] if multilabel else patient % len(classes)
    truth = indicators(labels, len(classes))
    sides = np.where(patient < 0.8 * patients, "train", "test")
    images = pd.DataFrame(
        {
            "image": [f"scans/secret-scan-{row}.png" for row in range(len(patient))],
            "label": ["|".join(np.array(classes)[row]) or "No Finding" for row in truth],
            "patient": pd.Series([f"secret-patient-{n}" if named else None for n in patient], dtype="str"),
            "official": pd.Series(sides if published else [None] * len(patient), dtype="str"),
            "group": patient,
        }
    )
    for name, values in (columns or {}).items():
        images[name] = pd.Series([values[n % len(values)] for n in patient], dtype="str")
    store.pixel_cache.mkdir(parents=True, exist_ok=True)
    np.save(store.pixel_cache / "noise.npy", rng.integers(0, 256, (len(images), 1, 16, 16), np.uint8))
    counts = dict(zip(classes, truth.sum(0).tolist(), strict=True))
    summary = DataSummary("spots", "0" * 20, classes, positive, multilabel, len(images), patients, counts, findings)
    return Dataset(summary, images, labels, defaultdict(lambda: Pixels("noise", 1)))


def planned(out, name="spots", data=None, synthetic=False, points=expand, **keys):
    """The study's folder and plan, as a run leaves them before it trains. `keys` are a study file's."""
    params = {"method": "classifier", "weights": "none", "image_size": 32, "epochs": 20} | keys.pop("params", {})
    params = {key: value for key, value in params.items() if key not in keys.get("grid", {})}
    spec = StudySpec.model_validate({"data": "spots", "params": params, **keys})
    folder = StudyFolder(Output.at(out), name)
    store = folder.output.store
    planner = Planner(spec, points(spec), {None: dataset(store, **data or {})}, folder, out, synthetic, "fp32")
    plan = planner.plan(planner.points)
    PlannedStudy(plan, planner).save()
    return folder, plan


def record(folder, plan, skill=lambda cell, repeat, part: 2.0, epochs=20):
    """Each fit's logits are noise, plus `skill` on the true classes. A skill may also be "failed" or "pending"."""
    store = folder.output.store
    splits = {key: store.read("splits", key).arrays for key in {fit.split for fit in plan.fits.values()}}
    for number, (key, (trial, *_)) in enumerate(plan.trials_by_fit.items()):
        cell, split, rng = plan.cells[trial.cell], splits[plan.fits[key].split], np.random.default_rng(number)
        skills = {part: skill(cell, trial.repeat, part) for part in ("val", "test")}
        if skills["val"] == "failed":
            store.update_progress(key, error="Diverged: the class loss is nan in epoch 3")
        if isinstance(skills["val"], str):
            continue
        outputs = {}
        for part, strength in skills.items():
            truth = indicators(split["labels"][split[part]], len(plan.data.classes))
            outputs[part] = (rng.normal(size=truth.shape) + strength * (truth - 0.5)).astype(np.float32)
        learnt = (
            1 - np.exp(-np.arange(1, epochs + 1) * abs(skills["val"]) / 10) + rng.normal(0, 0.02, epochs)
        ).tolist()
        history = [
            {"epoch": n, "step": 9 * n, "loss_class": 1.1 - x, f"val_{plan.spec.select}": 0.5 + 0.4 * x}
            for n, x in enumerate(learnt, 1)
        ]
        work = plan.fits[key].work
        costs = {"seconds": work / 50, "score_seconds": work / 1e7, "parameters": int(3000 * work)}
        about = {"began": number, "epoch": epochs, "provenance": {"hardware": "none"}}
        store.save(key, Record(history=history, outputs=outputs, **costs, **about))


def invent(out, skill=lambda cell, repeat, part: 2.0, **keys):
    folder, plan = planned(out, **keys)
    record(folder, plan, skill)
    return collect_results(folder, plan)


def auxcnn_wins(cell, repeat, part):
    return 3.0 if cell.params["method"] == "auxcnn" else 0.3

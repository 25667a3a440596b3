"""A logged model cannot be made again from the fits, so the store keeps an archive of each."""

import contextlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from study.base.atomic import replacing
from study.store.output import Output

_FOLDER = "mlflow/models"


def back_up_models(output: Output, models: Iterable[str]) -> None:
    """`models` are MLflow's ids."""
    files = output.store.files
    archived = files.sizes(_FOLDER)
    for model in models:
        folder = output.artifacts / "models" / model
        if f"{model}.zip" not in archived and (folder / "artifacts" / "MLmodel").exists():
            with tempfile.TemporaryDirectory() as scratch:
                archive = shutil.make_archive(f"{scratch}/model", "zip", folder)
                files.write(f"{_FOLDER}/{model}.zip", Path(archive).read_bytes())


def restore_models(output: Output, models: Iterable[str]) -> None:
    """A damaged archive costs its own model only."""
    files = output.store.files
    archived = files.sizes(_FOLDER)
    for model in models:
        folder = output.artifacts / "models" / model
        if f"{model}.zip" in archived and not folder.exists():
            with contextlib.suppress(shutil.ReadError, zipfile.BadZipFile), replacing(folder) as draft:
                shutil.unpack_archive(files.cached(f"{_FOLDER}/{model}.zip"), draft, "zip")

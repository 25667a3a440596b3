"""Writes an archive of what a release stores: an output folder with a grid and a search, and exported models.

Run it in a checkout of the release, which provides the code:

    PYTHONPATH=. python PATH/TO/write_archive.py format-1.zip

format-1.zip was written by commit a0d9c01. Its images are noise with a bright patch.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import timm
import torch
import yaml
from safetensors.torch import save_file

from tests.support import ROOT, write_class_folders

HOME = Path("/tmp/medsweep-release")
DATA = {"name": "images", "positive": "spot"}
ARMS = {
    "pretrained": {"method": "classifier", "backbone": "test_efficientnet", "weights": "start.safetensors"},
    "acgan": {"method": "acgan", "width": 4, "batch_size": 8},
    "bigan": {"method": "bigan", "width": 2, "latent": 8},
    "forest": {"method": "random_forest", "trees": 5},
}
SMALL = {"image_size": 16, "epochs": 3}
STUDIES = {
    "grid": {"data": DATA, "repeats": 2, "params": SMALL, "grid": {"arm": ARMS}, "baseline": {"arm": "forest"}},
    "search": {
        "data": DATA,
        "repeats": 2,
        "params": SMALL | {"method": "acgan", "generator": False, "width": 4, "batch_size": 8},
        "search": {"space": {"lr": {"low": 1e-5, "high": 1e-2, "log": True}}, "trials": 4, "confirm": 2},
    },
    "own": {"data": DATA, "repeats": 1, "params": SMALL | {"method": "mixup:Mixup", "width": 4}},
}
MODELS = {
    **{arm: ["grid", f"--cell=arm={arm}", *(["--ensemble"] if arm == "acgan" else [])] for arm in ARMS},
    "search": ["search"],
    "own": ["own", "--out=own-runs"],
}


def study(*arguments):
    subprocess.run([sys.executable, "-m", "study", *arguments], cwd=HOME, env={"PYTHONPATH": str(ROOT)}, check=True)


def main(archive):
    write_class_folders(HOME / "images", per_class=20, size=16)
    torch.manual_seed(0)
    save_file(timm.create_model("test_efficientnet", num_classes=0).state_dict(), HOME / "start.safetensors")
    shutil.copy(ROOT / "examples/mixup.py", HOME)
    for name, keys in STUDIES.items():
        (HOME / f"{name}.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
        study("run", f"{name}.yaml", *(["--out=own-runs"] if name == "own" else []))
    for name, options in MODELS.items():
        study("export", *options, f"--to=models/{name}")
        study("predict", f"models/{name}", "images", f"--to=models/{name}.csv")

    # Logs name the machine, and the rest is large and made again from the store.
    left_out = ("*.log", "mlflow*", "figures", "*.html", "own*runs", "own.yaml", "__pycache__", "start.*")
    shutil.copytree(HOME, HOME / "kept", ignore=shutil.ignore_patterns("kept", *left_out))
    (HOME / "kept/mixup.py").unlink()
    shutil.make_archive(archive.removesuffix(".zip"), "zip", HOME / "kept")
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main(sys.argv[1])

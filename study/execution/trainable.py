"""The one Ray Tune trainable."""

from typing import Any

from study.fit import Fit
from study.store import Store


def train_fits(config: dict[str, Any]) -> None:
    from study.worker import do_fits  # PyTorch loads in the workers, not in the driver.

    do_fits(Store(config["store"]), [Fit(**fit) for fit in config["fits"]], config["threads"])

"""Finds a method by name. Listing one here also enrols it in the tests that every method must pass."""

import inspect
import pkgutil

from trainables.method import Method

METHODS = {
    "classifier": "trainables.classifier:Classifier",
    "auxcnn": "trainables.auxcnn:AuxCNN",
    "acgan": "trainables.acgan:ACGAN",
    "bigan": "trainables.bigan:BiGAN",
    "cyclegan": "trainables.cyclegan:CycleGAN",
    "autoencoder": "trainables.autoencoder:Autoencoder",
    "untrained_encoder": "trainables.untrained_encoder:UntrainedEncoder",
    "transfer": "trainables.transfer:Transfer",
    "random_forest": "trainables.random_forest:RandomForest",
}


def load_method(name: str) -> type[Method]:
    """A shipped method by its name, or any other as `module:Class`."""
    method = pkgutil.resolve_name(METHODS.get(name, name))
    if not (inspect.isclass(method) and issubclass(method, Method)):
        raise TypeError(f"{name} is not a subclass of trainables.Method")
    return method

"""Finds the pretraining that a cell's `weights` name, and its settings."""

from collections.abc import Iterator

from study.config.params import Settings, find_method, resolve
from study.config.sections import PHANTOMS, PretrainingSpec, StudySpec
from study.errors import StudyError


def pretraining_of(child: Settings, spec: StudySpec) -> Settings:
    """A pretraining takes the child's backbone and, unless it has its own, the child's image size."""
    assert child.backbone, "only a backbone is pretrained"
    own = spec.pretraining[child.backbone.weights].params
    method = own.get("method", "classifier")
    defaults = {"method": method, "image_size": child.config.image_size, **find_method(method).pretraining_params}
    settings = resolve(defaults | own | {"backbone": child.backbone.name})
    if not (settings.backbone and settings.backbone.is_trained):
        raise StudyError(f"Pretraining {child.backbone.weights!r} must train a backbone, as classifier does.")
    return with_demo_weights(settings, spec)


def ancestors(settings: Settings, spec: StudySpec) -> Iterator[tuple[str, Settings]]:
    """Each pretraining behind `settings`, by name, nearest first."""
    seen = set()
    while settings.backbone and (name := settings.backbone.weights) in spec.pretraining:
        if name in seen:
            raise StudyError(f"Pretraining {name!r} must not start from its own weights.")
        seen.add(name)
        settings = pretraining_of(settings, spec)
        yield name, settings


def with_phantom_pretraining(spec: StudySpec) -> StudySpec:
    """A demo downloads nothing: a short pretraining on phantoms stands in for ImageNet."""
    stand_in = PretrainingSpec.model_validate(
        {"data": {"name": PHANTOMS, "phantom": "pretraining"}, "params": {"weights": "none", "epochs": 2}}
    )
    return spec.model_copy(update={"pretraining": {PHANTOMS: stand_in, **spec.pretraining}})


def with_demo_weights(settings: Settings, spec: StudySpec) -> Settings:
    if PHANTOMS in spec.pretraining and settings.backbone and settings.backbone.weights == "imagenet":
        return resolve(settings.params | {"weights": PHANTOMS})
    return settings

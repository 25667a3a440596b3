"""Which fit a cell's `weights` await, when they name a pretraining."""

from collections.abc import Iterator

from study.errors import StudyError
from study.params import Resolved, resolve
from study.spec import PHANTOMS, PretrainingSpec, StudySpec


def pretraining_of(child: Resolved, spec: StudySpec) -> Resolved:
    """It takes the child's backbone and, unless it has its own, the child's image size."""
    defaults = {"method": "classifier", "image_size": child.config.image_size, "frozen": False}
    own = spec.pretraining[child.start].params
    resolved = resolve(defaults | own | {"backbone": child.params["backbone"]})
    if "backbone" not in resolved.params or resolved.params.get("frozen"):
        raise StudyError(f"Pretraining {child.start!r} must train a backbone, as classifier does.")
    return with_demo_weights(resolved, spec)


def ancestors(resolved: Resolved, spec: StudySpec) -> Iterator[tuple[str, Resolved]]:
    """Each pretraining behind `resolved`, by name, nearest first."""
    seen = set()
    while (name := resolved.start) in spec.pretraining:
        if name in seen:
            raise StudyError(f"Pretraining {name!r} must not start from its own weights.")
        seen.add(name)
        resolved = pretraining_of(resolved, spec)
        yield name, resolved


def with_phantom_pretraining(spec: StudySpec) -> StudySpec:
    """A demo downloads nothing: a short pretraining on phantoms stands in for ImageNet."""
    stand_in = PretrainingSpec.model_validate(
        {"data": {"name": PHANTOMS, "phantom": "pretraining"}, "params": {"weights": "none", "epochs": 2}}
    )
    return spec.model_copy(update={"pretraining": {PHANTOMS: stand_in, **spec.pretraining}})


def with_demo_weights(resolved: Resolved, spec: StudySpec) -> Resolved:
    if PHANTOMS in spec.pretraining and resolved.start == "imagenet":
        return resolve(resolved.params | {"weights": PHANTOMS})
    return resolved

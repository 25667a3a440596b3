"""Which fit a cell's `weights` await, when they name a pretraining."""

from collections.abc import Iterator

from study.errors import StudyError
from study.params import Resolved, resolve
from study.spec import PretrainingSpec, StudySpec

PHANTOMS = "phantoms"


def pretraining_of(child: Resolved, spec: StudySpec) -> Resolved:
    """It takes the child's backbone and, unless it has its own, the child's image size."""
    defaults = {"method": "classifier", "image_size": child.config.image_size}
    own = spec.pretraining[child.params["weights"]].params
    return with_demo_weights(resolve(defaults | own | {"backbone": child.params["backbone"]}), spec)


def ancestors(resolved: Resolved, spec: StudySpec) -> Iterator[tuple[str, Resolved]]:
    """Each pretraining behind `resolved`, by name, nearest first."""
    seen = set()
    while (name := resolved.params.get("weights")) in spec.pretraining:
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
    if PHANTOMS in spec.pretraining and resolved.params.get("weights") == "imagenet":
        return resolve(resolved.params | {"weights": PHANTOMS})
    return resolved

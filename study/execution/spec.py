"""The `resources` section of a study file."""

from pydantic import Field

from study.validation import Section


class ResourcesSpec(Section):
    """What one fit gets. Whatever is left out follows from the hardware and the fit's size."""

    cpus: int | None = Field(None, ge=1)
    gpus: float | None = Field(None, ge=0, le=1)

"""The `data` and `split` sections of a study file. docs/data.md describes each key."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from study.validation import Section

Role = Literal["image", "label", "patient", "split", "source"]


class DataSpec(Section):
    name: str = Field(description="A name under the data root, or a path.")
    table: str | None = Field(None, description="The label file in the data's folder; `*` may stand for any text.")
    columns: dict[Role, str | list[str] | None] = Field(
        {}, description="The table's column for a role. `label` may list several columns of 0 and 1."
    )
    rename: dict[str, str] = Field({}, description="Old class name to new. Classes with one new name merge.")
    classes: list[str] | None = Field(None, description="The only classes, after renaming. Other labels are faults.")
    ignore: list[str] = Field([], description="Classes to leave out, after renaming.")
    positive: str | None = Field(None, description="The class that is to be detected.")
    per_class: int | None = Field(None, ge=1, description="Use a fixed random subset of this many images a class.")
    readers: int = Field(3, ge=1, le=4, description="LIDC-IDRI: how many readers must outline a nodule on a slice.")
    skip_faults: bool = Field(False, description="Leave out faulty files and rows, and record how many.")
    phantom: str = Field("chest", description="The kind of synthetic image that --demo makes.")

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given


class SplitSpec(Section):
    """With no rule for the test set, it is a fifth of the images."""

    test: float | None = Field(None, gt=0, lt=1, description="The test set's share of each class.")
    test_per_class: int | None = Field(None, ge=1, description="The test set's number of images of each class.")
    folds: int | None = Field(None, ge=2, description="Cross-validation: each fold is the test set once.")
    official: bool = Field(False, description="Keep the publisher's split.")
    hold_out: list[str] = Field([], description="The sources or sites whose images are the test set.")
    val: float = Field(0.2, gt=0, lt=1, description="The validation set's share of what the test set leaves.")

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        if isinstance(given, str) and given != "official":
            raise ValueError(f"it must be the word official, or keys such as {{test: 0.2}}, not {given!r}")
        return {"official": True} if given == "official" else given

    @field_validator("hold_out", mode="before")
    @classmethod
    def _from_one(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int) else given

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if sum(map(bool, (self.test, self.test_per_class, self.folds, self.official, self.hold_out))) > 1:
            raise ValueError("only one of test, test_per_class, folds, official and hold_out may be given")
        return self

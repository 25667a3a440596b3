"""The shipped studies and the methods, for `study list`."""

import inspect
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from study.config.catalog import shipped_studies
from study.config.params import find_method
from study.config.schema import common_parameters, method_parameters, show_type
from study.config.study_file import read_spec
from study.config.value_text import value_text

Described = dict[str, dict[str, Any]]


def describe_studies() -> Described:
    specs = {name: read_spec(path) for name, path in shipped_studies().items()}
    return {name: {"description": spec.description, "data": spec.data.name} for name, spec in specs.items()}


def describe_methods(names: Iterable[str]) -> Described:
    return {
        name: {
            "description": " ".join(inspect.cleandoc(find_method(name).__doc__ or "").partition("\n\n")[0].split()),
            "parameters": method_parameters(name) | common_parameters(),
        }
        for name in names
    }


def show_listing(studies: Described, methods: Described) -> None:
    console = Console(markup=False, highlight=False)
    table = Table(Column("study", no_wrap=True), Column("data", no_wrap=True), "question", box=box.SIMPLE_HEAD)
    for name, study in studies.items():
        table.add_row(name, study["data"], study["description"])
    console.print(table)
    table = Table(Column("method", no_wrap=True), "parameters and defaults", box=box.HORIZONTALS, show_lines=True)
    for name, method in methods.items():
        defaults = (f"{key}={value_text(schema.get('default'))}" for key, schema in method["parameters"].items())
        table.add_row(name, f"{method['description']}\n{' '.join(defaults)}")
    console.print(table)
    console.print("`study show STUDY` prints a study's file; `study list METHOD` gives each parameter's values.")


def show_method(name: str, method: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False)
    console.print(f"{name}: {method['description']}")
    table = Table(Column("parameter", no_wrap=True), "default", "values", box=box.SIMPLE_HEAD)
    for key, schema in method["parameters"].items():
        remark = " (acts after training)" if schema.get("after_training") else ""
        table.add_row(key, value_text(schema.get("default")), show_type(schema) + remark)
    console.print(table)

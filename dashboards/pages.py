"""The report, its figures and the index of studies, drawn from result files alone."""

import base64
import contextlib
import functools
import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import TypeAdapter

from dashboards.content import Overview, Report


@dataclass(frozen=True)
class Strip:
    """A row of the gallery: (channels, height, width) uint8 pictures, with a caption each or none."""

    title: str
    pictures: list[np.ndarray]
    captions: list[str] | None = None


def draw_report(folder: Path, formats: Iterable[str] = ("svg",)) -> dict[str, bytes]:
    """report.html and figures/, by path in `folder`, from its report.json. `formats` must have svg."""
    from dashboards.figures import draw

    report = TypeAdapter(Report).validate_json((folder / "report.json").read_bytes())
    files: dict[str, bytes] = {}
    inline = {}
    for chart in report.charts:
        drawn = draw(chart, formats)
        files |= {f"figures/{chart.name}.{kind}": content for kind, content in drawn.items()}
        inline[chart.name] = drawn["svg"][drawn["svg"].index(b"<svg") :].decode()
    tables = {table.name: table for table in report.tables}
    return files | {"report.html": _render("report.html", report=report, tables=tables, svg=inline)}


def draw_gallery(overview: Overview, sections: dict[str, list[Strip]]) -> bytes:
    return _render("gallery.html", overview=overview, sections=sections, address=_data_address)


def draw_index(output: Path) -> bytes:
    """Lists each study in `output` that has an overview.json, the latest first."""
    found = []
    for path in output.glob("[!.]*/overview.json"):
        # It may be a user's own file, or be withdrawn just now by a run of that study.
        with contextlib.suppress(OSError, ValueError):
            overview = TypeAdapter(Overview).validate_json(path.read_bytes())
            found.append((-path.stat().st_mtime, path.parent.name, overview))
    return _render("index.html", studies={name: overview for _, name, overview in sorted(found)})


def is_index(path: Path) -> bool:
    """Whether `draw_index` made this file, in this release or an earlier one."""
    content = path.read_bytes() if path.is_file() else b""
    return b"<title>Studies</title>" in content and b"default-src 'none'; img-src data:" in content


def _data_address(picture: np.ndarray) -> str:
    from PIL import Image

    buffer = io.BytesIO()
    image = Image.fromarray(picture[0] if len(picture) == 1 else picture.transpose(1, 2, 0))
    image.thumbnail((224, 224))
    image.save(buffer, "png", compress_level=1)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _render(template: str, **values: object) -> bytes:
    return _environment().get_template(template).render(values).encode()


@functools.cache
def _environment() -> Environment:
    loader = PackageLoader("dashboards")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)

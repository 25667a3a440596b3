"""`study predict`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from study.cli.app import AsJson


def command(
    model: Annotated[
        Path, typer.Argument(help="A folder that `study export` wrote. If it has a `code` folder, that code is run.")
    ],
    images: Annotated[list[Path], typer.Argument(help="Image or DICOM files, folders of them, or a dataset.")],
    to: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="The table to write. Default: standard output.")
    ] = None,
    at_threshold: Annotated[
        bool, typer.Option("--at-threshold", help="Call the positive class by the threshold chosen on validation.")
    ] = False,
    as_json: AsJson = False,
    windowed: Annotated[
        bool, typer.Option("--windowed", help="Files that are not in Hounsfield units show the model's CT window.")
    ] = False,
    saliency: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write a Grad-CAM picture of each image to this new folder.")
    ] = None,
) -> None:
    """Score images with an exported model; if they have labels, report its metrics on them."""
    from study.base.progress import progress_bar
    from study.cli.scoring import show_outcome
    from study.errors import StudyError
    from study.export.images import find_images
    from study.export.model import Model
    from study.export.predictions import check_destination

    if to is not None:
        check_destination(to)
    elif as_json:
        raise StudyError("--json prints the metrics, so the table needs --to.")
    loaded = Model.load(model)
    found = find_images(images, loaded.manifest)
    with progress_bar("Scoring", len(found.rows)) as advance:
        predictions = loaded.predict(found, at_threshold, advance, windowed, saliency)
    if to is None:
        sys.stdout.write(predictions.csv())
    else:
        predictions.save(to)
    show_outcome(predictions, to, as_json)
    raise typer.Exit(1 if predictions.skipped else 0)

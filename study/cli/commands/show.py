"""`study show`"""

import sys

from study.cli.app import StudyName
from study.config.catalog import find_study


def command(study: StudyName) -> None:
    """Print a study's file, to read or to save and edit."""
    sys.stdout.buffer.write(find_study(study).read_bytes())

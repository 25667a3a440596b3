"""`study show`"""

import sys

from study.catalog import find_study
from study.cli import StudyName


def command(study: StudyName) -> None:
    """Print a study's file, to read or to save and edit."""
    sys.stdout.buffer.write(find_study(study).read_bytes())

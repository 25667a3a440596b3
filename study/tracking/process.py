"""The one writer to MLflow: follows a study until its parent is done. `launch` starts it."""

import sys
import traceback

from study.children import parent_is_done
from study.folder import Output, StudyFolder
from study.tracking.mirror import Mirror

_POLL_SECONDS = 2


def main(out: str, name: str) -> None:
    folder, done = StudyFolder(Output.at(out), name), parent_is_done()
    mirror: Mirror | None = None
    while not done.is_set():
        try:
            mirror = mirror or Mirror(folder)
            mirror.sync()
        except Exception:
            traceback.print_exc()
            mirror = None  # What MLflow holds is now unknown, so the next attempt reads it afresh.
        done.wait(_POLL_SECONDS)
    mirror = mirror or Mirror(folder)
    mirror.sync()
    mirror.conclude()


if __name__ == "__main__":
    main(*sys.argv[1:])

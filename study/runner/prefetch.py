"""Fetches all that a study needs from the network, for a machine that shares the store and has no network."""

import json

from study.base.atomic import write_text
from study.plan.planned import PlannedStudy
from study.plan.planner import Planner
from study.search.space import probes
from study.store.result_files import QUEUED


def prefetch(planner: Planner) -> None:
    """The planner has read the images. This adds the weights, and refuses what would fail on the other machine."""
    searched = [probe for point in planner.points for probe in probes(point, planner.spec)]
    planned = PlannedStudy(planner.plan(searched or planner.points, repeats=1), planner)
    write_text(planned.folder.path / QUEUED, json.dumps(list(planned.plan.needs)))
    planned.make_ready(list(planned.plan.fits), print)

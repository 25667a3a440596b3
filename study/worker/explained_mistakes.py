"""The saliency maps of a fit's worst test mistakes. They are made while the worker still has the network."""

import traceback

import torch

from study.analysis.mistakes import worst_mistakes
from study.worker.failures import needs_new_process
from study.worker.saliency import saliency_maps
from trainables.engine.checks import checked_decisions
from trainables.engine.loop import Outcome, Run
from trainables.method import Arrays


def explain_mistakes(run: Run, outcome: Outcome) -> Arrays:
    """`cases` and their `maps`, or nothing. A method that Grad-CAM cannot follow still has its result."""
    job = run.job
    scores, predicted = checked_decisions(job.method, job.config, job.task, outcome.outputs["test"], outcome.notes)
    rows, classes = worst_mistakes(job.labels[job.test], scores, predicted)
    if not len(rows):
        return {}
    try:
        images = run.feed.images(torch.tensor(job.test[rows], device=run.runtime.device))
        maps = saliency_maps(run.method, images, classes)
    except Exception as error:
        if needs_new_process(error):
            raise
        traceback.print_exc()
        return {}
    return {} if maps is None else {"cases": job.test[rows], "maps": maps.astype("float16")}

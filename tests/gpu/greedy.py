"""A method that really runs out of memory when it has too many neighbours."""

import os
from pathlib import Path

import torch

from trainables.classifier import Classifier


class Greedy(Classifier):
    """On a GPU it takes 40% of the card once it has been measured. On a CPU it asks for a petabyte, once."""

    taken = 0

    def step(self, images, labels):
        self.taken += 1
        marker = Path(os.environ["RAN_OUT"])
        if self.taken == 8 and (images.is_cuda or not marker.exists()):
            size = int(0.4 * torch.cuda.mem_get_info()[1]) if images.is_cuda else 2**50
            try:
                self.hoard = torch.empty(size, dtype=torch.uint8, device=images.device)
            except RuntimeError:
                marker.touch()
                raise
        return super().step(images, labels)

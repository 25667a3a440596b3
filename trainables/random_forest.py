"""A random forest on intensity and texture features: the baseline without a network.

scikit-learn grows the trees. They are kept and walked as plain tensors, so a stored model needs no pickle.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainables.config import Config
from trainables.method import Batches, Method, Task
from trainables.networks.layers import Fitted
from trainables.parts.texture import describe


@dataclass(frozen=True, kw_only=True)
class RandomForestConfig(Config):
    image_size: int = 100
    trees: int = 300
    max_depth: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("trees", self.trees >= 1, "at least 1")
        self.require("max_depth", self.max_depth is None or self.max_depth >= 1, "at least 1")

    def work(self) -> float:
        return 0.1


class Trees(Fitted):
    """The nodes of all trees in one table. A leaf is its own child on both sides."""

    roots: Tensor
    feature: Tensor
    threshold: Tensor
    branches: Tensor
    shares: Tensor

    def __init__(self) -> None:
        super().__init__("roots", "feature", "threshold", "branches", "shares")

    def adopt(self, trees: Sequence[Any]) -> None:
        """Take the `tree_` of each of a fitted forest's estimators."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        branches = np.concatenate([np.stack([tree.children_left, tree.children_right], 1) for tree in trees])
        tables = {
            "roots": roots,
            "feature": np.concatenate([tree.feature for tree in trees]).clip(min=0),
            "threshold": np.concatenate([tree.threshold for tree in trees]),
            "branches": np.where(branches < 0, np.arange(sum(sizes))[:, None], branches + roots.repeat(sizes)[:, None]),
            "shares": np.concatenate([tree.value[:, 0] for tree in trees]),
        }
        self.load_state_dict({name: torch.from_numpy(table) for name, table in tables.items()})

    def forward(self, features: Tensor) -> Tensor:
        """Each class's probability: the mean of its shares in the leaves that an image reaches."""
        nodes = self.roots.expand(len(features), -1)
        while True:
            goes_right = features.gather(1, self.feature[nodes]) > self.threshold[nodes]
            nodes, before = self.branches[nodes, goes_right.long()], nodes
            if torch.equal(nodes, before):
                return self.shares[nodes].mean(1)


class RandomForest(Method[RandomForestConfig]):
    """A random forest on intensity and texture features."""

    Config = RandomForestConfig
    selects_epoch = False

    def __init__(self, config: RandomForestConfig, task: Task) -> None:
        super().__init__(config, task)
        self.trees = Trees()

    @classmethod
    def learns_from(cls, config: Any, task: Task, labels: np.ndarray) -> np.ndarray:
        if task.multilabel:
            raise ValueError("method random_forest needs one label per image, and this data is multi-label")
        if absent := [name for label, name in enumerate(task.classes) if label not in labels]:
            raise ValueError(f"method random_forest needs a training image of each class, and {absent[0]} has none")
        return super().learns_from(config, task, labels)

    def encoder_key(self) -> Hashable:
        return "texture"

    def encode(self, images: Tensor) -> Tensor:
        return describe(images)

    def finish(self, batches: Batches) -> None:
        from sklearn.ensemble import RandomForestClassifier

        features, labels = (torch.cat(part).cpu().numpy() for part in zip(*batches(), strict=True))
        seed = int(torch.randint(2**31, (), device=self.trees.roots.device))
        forest = RandomForestClassifier(self.config.trees, max_depth=self.config.max_depth, random_state=seed)
        self.trees.adopt([estimator.tree_ for estimator in forest.fit(features, labels).estimators_])

    def score(self, features: Tensor) -> Tensor:
        return self.trees(features).clamp_min(1e-12).log().float()

"""Layouts on disk. A reader returns an `ImageList`, or None if the data is not in its layout."""

from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

from study.config.sections import DataSpec
from study.data.readers.chestxray14 import read_chestxray14
from study.data.readers.covidx import read_covidx
from study.data.readers.folders import read_folders
from study.data.readers.image_list import ImageList
from study.data.readers.labels import settle
from study.data.readers.lidc import read_lidc
from study.data.readers.medmnist import read_medmnist
from study.data.readers.names import legible
from study.data.readers.table import read_tables
from study.data.readers.tree import TABLE_SUFFIXES, Tree
from study.errors import StudyError, suggestion
from study.store.cache import Cache

# Each is given the tree, the files that may hold labels, and the spec. The first to answer wins.
_READERS = (read_chestxray14, read_covidx, read_tables, read_medmnist, read_lidc, read_folders)
_LABEL_FILES = (*TABLE_SUFFIXES, ".txt", ".npz")
_MOST_DEEP_FILES = 12


def list_images(spec: DataSpec, root: Path, cache: Cache | None = None) -> ImageList:
    """One row per image, sorted, under the study's class names. `root` is a folder or a label file."""
    if not root.exists():
        raise StudyError(f"The data must exist, and {str(root)!r} does not{suggestion(root, root.parent.glob('*'))}")
    tree = Tree(root if root.is_dir() else root.parent, cache)
    if root.is_dir():
        files = tree.beside = _near_top(tree.documents(*_LABEL_FILES))
        if spec.table and spec.table.lower() == "none":
            files = [name for name in files if name.lower().endswith(".npz")]
        elif spec.table is not None:
            files, tree.named = _matching(tree, spec.table), True
    elif root.name.lower().endswith(_LABEL_FILES):
        files, tree.named = [legible(root.name)], True
        tree.beside = sorted(legible(path.name) for path in root.parent.glob("[!.~]*") if path.is_file())
    else:
        raise StudyError(f"The data must be a folder, a label table or an .npz file, not {root.name!r}.")
    for reader in _READERS:
        if (listed := reader(tree, files, spec)) is not None:
            if root.is_dir():
                left_out = tree.left_out()
                counts = ", ".join(f"{kind}: {count:,}" for kind, count in left_out.items())
                listed.note("left_out", left_out.total(), f"Files that are not the data's images ({counts}).")
            return settle(listed, spec)
    raise StudyError(f"The data must hold images in class folders or with a label table, and {root} has no image.")


def _near_top(files: list[str]) -> list[str]:
    """Further down, only the few of an archive's wrapper folders: many are notes on single patients."""
    deep = [name for name in files if name.count("/") > 2 and not name.lower().endswith(".npz")]
    counts = Counter((name.count("/"), Path(name).suffix) for name in deep)
    few = {name for name in deep if counts[name.count("/"), Path(name).suffix] <= _MOST_DEEP_FILES}
    return [name for name in files if name.count("/") <= 2 or name in few]


def _matching(tree: Tree, pattern: str) -> list[str]:
    files = tree.documents(*_LABEL_FILES)
    chosen = [name for name in files if name == pattern or fnmatch(name, pattern) or fnmatch(name, f"*/{pattern}")]
    if not chosen:
        raise StudyError(
            f"data.table must name a label file in {tree.root}, not {pattern!r}{suggestion(pattern, files)}"
        )
    return chosen

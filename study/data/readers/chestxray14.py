"""ChestX-ray14: `Data_Entry_2017*.csv`, the images anywhere below it, and the two lists of the official split."""

from pathlib import PurePosixPath

from study.data.manifest import Manifest
from study.data.readers.sheets import read_text
from study.data.readers.table import read_tables
from study.data.spec import DataSpec
from study.data.tree import Tree

_LISTS = {"train_val_list.txt": "train", "test_list.txt": "test"}


def read_chestxray14(tree: Tree, files: list[str], spec: DataSpec) -> Manifest | None:
    tables = [file for file in files if PurePosixPath(file).match("Data_Entry_2017*.csv")]
    # The revision of 2020 sorts last.
    if not tables or (manifest := read_tables(tree, [max(tables)], spec)) is None:
        return None
    folder = (tree.root / max(tables)).parent
    lists = {folder / name: side for name, side in _LISTS.items() if (folder / name).exists()}
    sides = {image: side for path, side in lists.items() for image in read_text(path).split()}
    manifest.entries = [row._replace(official=sides.get(row.image.rpartition("/")[2])) for row in manifest.entries]
    manifest.layout, manifest.multilabel = "ChestX-ray14", True
    return manifest

"""ChestX-ray14: `Data_Entry_2017*.csv`, the images anywhere below it, and the two lists of the official split."""

from pathlib import PurePosixPath

from study.config.sections import DataSpec
from study.data.readers.image_list import ImageList
from study.data.readers.sheets import read_text
from study.data.readers.table import read_tables
from study.data.readers.tree import Tree

_LISTS = {"train_val_list.txt": "train", "test_list.txt": "test"}


def read_chestxray14(tree: Tree, files: list[str], spec: DataSpec) -> ImageList | None:
    tables = [file for file in files if PurePosixPath(file).match("Data_Entry_2017*.csv")]
    # The revision of 2020 sorts last.
    if not tables or (listed := read_tables(tree, [max(tables)], spec)) is None:
        return None
    folder = tree.path(max(tables)).parent
    lists = {folder / name: side for name, side in _LISTS.items() if (folder / name).exists()}
    sides = {image: side for path, side in lists.items() for image in read_text(path).split()}
    listed.entries = [row._replace(official=sides.get(row.image.rpartition("/")[2])) for row in listed.entries]
    listed.layout, listed.multilabel = "ChestX-ray14", True
    return listed

"""Label files that would exhaust the memory, and damaged ones, get a short refusal."""

import gzip
import io
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study.errors import StudyError
from tests.data.files import manifest, write_files

# The caps count from the end of the imports, whose cost differs between machines.
CAPPED = """
import resource, sys, time
from pathlib import Path
import python_calamine
from study.config.sections import DataSpec
from study.data.readers.layouts import list_images
from study.errors import StudyError

used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + 60,) * 2)
for folder in sys.argv[1:]:
    try:
        list_images(DataSpec(name="data"), Path(folder))
    except StudyError as error:
        print(error)
"""


def huge_labels(root):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<i8", "fortran_order": False, "shape": (10**10, 1)})
    with zipfile.ZipFile(root / "set.npz", "w") as archive:
        archive.writestr("train_labels.npy", header.getvalue())
        archive.writestr("train_images.npy", header.getvalue())
    return "declares the shape (10000000000, 1)"


def huge_images(root):
    header, labels = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (2, 8000, 8000, 3)})
    np.save(labels, np.arange(2))
    with zipfile.ZipFile(root / "set.npz", "w") as archive:
        archive.writestr("train_labels.npy", labels.getvalue())
        archive.writestr("train_images.npy", header.getvalue())
    return "which it does not hold"


def endless_rows(root):
    (root / "labels.csv.gz").write_bytes(gzip.compress(b"image,label\n" + b"1,a\n" * 10**7))
    return "too large for a label table"


def far_cell(root):
    book = openpyxl.Workbook()
    book.active.append(["image", "label"])
    book.active["AZ1048576"] = " "
    book.save(root / "labels.xlsx")
    return "row 1,048,576 and column 52"


def far_ods_cell(root):
    cell = '<t:table-cell t:number-columns-repeated="51"/><t:table-cell t:value-type="string"/>'
    body = f'<t:table-row t:number-rows-repeated="1048575"/><t:table-row>{cell}</t:table-row>'
    with zipfile.ZipFile(root / "labels.ods", "w") as archive:
        space = "urn:oasis:names:tc:opendocument:xmlns:table:1.0"
        archive.writestr("content.xml", f'<t:table xmlns:t="{space}">{body}</t:table>')
    return "row 1,048,576 and column 52"


def million_missing(root):
    write_files(root, [], {"labels.csv": ["image,label", *(f"gone/{n}.png,{n % 2}" for n in range(10**6))]})
    return "Over 1,000 rows name images that are missing"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap needs Linux.")
def test_huge_label_files_are_refused_within_a_gigabyte(tmp_path):
    makers = [huge_labels, huge_images, endless_rows, far_cell, far_ods_cell, million_missing]
    roots = [write_files(tmp_path / maker.__name__, ["1.png"]) for maker in makers]
    causes = [maker(root) for maker, root in zip(makers, roots, strict=True)]
    done = subprocess.run([sys.executable, "-c", CAPPED, *roots], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for cause, refusal in zip(causes, done.stdout.splitlines(), strict=True):
        assert cause in refusal and len(refusal) < 400


def test_an_array_header_that_breaks_off_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "set.npz", "w") as archive:
        for name in ("train_labels.npy", "train_images.npy"):
            archive.writestr(name, b"\x93NUMPY\x01\x00\x0b\x00{'shape': (")
    with pytest.raises(StudyError, match="undamaged"):
        manifest(tmp_path)


def test_a_list_with_no_header_whose_images_are_missing(tmp_path):
    found = manifest(write_files(tmp_path, ["1.png"], {"all.txt": ["x.png a", "y.png b", "z.png b"]}))
    assert [fault.kind for fault in found.faults] == ["missing file"] * 3


def test_a_part_of_a_large_dataset_can_still_be_used(tmp_path):
    write_files(tmp_path, ["7.png"], {"labels.csv": ["image,label", *(f"{n}.png,a" for n in range(1100))]})
    with pytest.raises(StudyError, match="skip_faults"):
        manifest(tmp_path)
    found = manifest(tmp_path, skip_faults=True)
    assert (len(found.entries), len(found.faults)) == (1, 1099)


CELLS = st.sampled_from(
    [*"image label patient id split test x_min a b 1 1.0 -1 0 k1 k2.png a/k1.png / .. a|b é".split(), "", '"', "\0"]  # noqa: SIM905
)
TABLES = st.lists(st.lists(CELLS, max_size=4).map(",".join), max_size=5)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("data"), ["a/k1.png", "b/k2.png", "b/1.png"])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(TABLES, TABLES)
def test_any_tables_are_read_or_refused(root, first, second):
    write_files(root, [], {"train.csv": first, "more.txt": second})
    try:
        found = manifest(root)
    except StudyError:
        return
    assert all((root / row.image).is_file() and row.label for row in found.entries)

"""DICOM's lookup tables: modality (PS3.3 C.11.1), VOI (C.11.2) and palette (C.7.6.3.1.5).

pydicom believes a table's descriptor, which is often wrong. Here the data decides its packing and its depth.
"""

from typing import NamedTuple

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut

_WORD = 2**16


class Table(NamedTuple):
    """`first` is the value that maps to the first entry, and `bits` is the depth that the file declares."""

    entries: np.ndarray
    first: int
    bits: int

    def look_up(self, values: np.ndarray) -> np.ndarray:
        """float32. Values beyond an end of the table get that end's entry, and NaN stays so."""
        whole = np.nan_to_num(values.astype(np.float32)).round()
        # A negative start is often written unsigned: -1024 as 64512.
        first = self.first - _WORD if self.first >= _WORD // 2 > whole.max() else self.first
        found = self.entries.astype(np.float32)[(whole - first).clip(0, len(self.entries) - 1).astype(np.intp)]
        found[np.isnan(values)] = np.nan
        return found

    def levels(self, values: np.ndarray) -> np.ndarray:
        """The entries for `values`, in [0, 1]."""
        peak = int(self.entries.max())
        used = max(peak.bit_length(), 8)
        # A table may be dim by design, but not by more than half, and not up to the very top of a lesser depth.
        is_dim = used == self.bits - 1 and peak < 2**used - 1
        return self.look_up(values) / np.float32(2 ** (self.bits if is_dim else used) - 1)


def tables(scan: pydicom.Dataset, module: pydicom.Dataset, sequence: str) -> list[Table]:
    """Those tables of a sequence that have a descriptor and data."""
    items = [item for item in module.get(sequence) or () if item.get("LUTDescriptor") and item.get("LUTData")]
    return [_table(scan, item.LUTDescriptor, item.LUTData) for item in items]


def palette(scan: pydicom.Dataset) -> Table:
    """Each entry is red, green and blue."""
    descriptor = scan.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" not in scan:  # It is segmented.
        count, first, bits = descriptor
        return Table(apply_color_lut(first + np.arange(count or _WORD), scan)[:, :3], first, bits)
    data = [scan[f"{colour}PaletteColorLookupTableData"].value for colour in ("Red", "Green", "Blue")]
    channels = [_table(scan, descriptor, channel) for channel in data]
    return channels[0]._replace(entries=np.stack([channel.entries for channel in channels], axis=1))


def _table(scan: pydicom.Dataset, descriptor: list[int], data: bytes | list[int]) -> Table:
    count, first, bits = descriptor
    count = count % _WORD or _WORD
    if isinstance(data, bytes):
        words = np.frombuffer(data, "<u2" if scan.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
    else:
        words = np.array(data, ndmin=1)
    entries = words.astype("<u2")
    if len(entries) == (count + 1) // 2 < count:  # Two entries to a word, the first in its low byte.
        return Table(entries.view(np.uint8)[:count], first, 8)
    return Table(entries[:count], first, bits)

"""The format of everything in the store and the cache: one .npz file, with JSON beside the arrays.

It holds no pickle, and zip's checksums reveal any damage.
"""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from study.errors import StudyError

FORMAT = 1

Arrays = dict[str, np.ndarray]

_METADATA = "/facts"
# Damage to zip's directory can hide a member without failing a checksum, so the arrays are counted too.
_COUNT = "/arrays"


@dataclass(frozen=True)
class Entry:
    metadata: dict[str, Any]
    arrays: Arrays


def pack(metadata: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> memoryview:
    header = json.dumps({**metadata, "format": FORMAT, _COUNT: len(arrays)}).encode()
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **{_METADATA: np.frombuffer(header, np.uint8), **arrays})
    return buffer.getbuffer()


def unpack(data: bytes, where: object) -> Entry | None:
    """None if the data is damaged. `where` names its place, for the error about a newer format."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # NumPy would stop reading where an array's header says, which can be short of the checksum.
            arrays = {name[:-4]: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()}
        metadata = json.loads(arrays.pop(_METADATA).tobytes())
    except MemoryError:
        raise
    except Exception:  # The kind of error depends on which byte is wrong.
        return None
    if (version := metadata.pop("format")) > FORMAT:
        raise StudyError(f"{where} was written by a newer medsweep (format {version}); upgrade.")
    return Entry(metadata, arrays) if metadata.pop(_COUNT, None) == len(arrays) else None

"""Makes PyTorch use the cuDNN that was installed with it.

cuDNN loads its own parts by name when they are first needed, and looks along LD_LIBRARY_PATH first. AWS's Deep
Learning images and `module load cudnn` put another version there, with which every convolution fails.
"""

import ctypes
import functools
import importlib.util
from pathlib import Path

# The other parts depend on these two.
_FIRST = ("libcudnn_graph.so", "libcudnn_ops.so")


@functools.cache
def load_own_cudnn() -> None:
    """Load each part by its path. A later search by name then finds it loaded. A PyTorch from conda has none here."""
    nvidia = importlib.util.find_spec("nvidia")
    if nvidia is None or nvidia.submodule_search_locations is None:
        return
    folders = nvidia.submodule_search_locations
    parts = sorted(part for folder in folders for part in Path(folder).glob("cudnn/lib/libcudnn_*.so.*"))
    first = [part for name in _FIRST for part in parts if part.name.startswith(name)]
    for part in dict.fromkeys([*first, *parts]):
        ctypes.CDLL(str(part))

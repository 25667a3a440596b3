import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.support import ROOT

OWN = Path(torch.__file__).parents[1] / "nvidia/cudnn/lib"
# Finalising any descriptor makes cuDNN load its engines, even without a GPU.
SCRIPT = """
import ctypes, sys, torch
from trainables import Config
from trainables.engine.runtime import choose_runtime

choose_runtime(Config(), sys.argv[1])
cudnn, descriptor = ctypes.CDLL("libcudnn.so.9"), ctypes.c_void_p()
cudnn.cudnnGetErrorString.restype = ctypes.c_char_p
cudnn.cudnnBackendCreateDescriptor(17, ctypes.byref(descriptor))
print(cudnn.cudnnGetErrorString(cudnn.cudnnBackendFinalize(descriptor)).decode())
"""


@pytest.mark.skipif(not OWN.exists(), reason="this PyTorch came without cuDNN")
def test_another_cudnn_on_the_library_path_is_not_loaded(tmp_path):
    for part in OWN.glob("libcudnn_engines_*"):
        (tmp_path / part.name).write_text("not the version that PyTorch needs")

    def status(device):
        variables = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT, device], cwd=ROOT, env=variables, text=True)

    assert "SUBLIBRARY_LOADING_FAILED" in status("cpu")
    assert "BAD_PARAM" in status("cuda")  # The engines have loaded, and found the descriptor empty.

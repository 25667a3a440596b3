"""Tells a fit's own failure from a fault of the process or the storage, after which the fit is tried again."""

import errno

import torch


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch's CPU allocator, cuBLAS and cuDNN say so only in the text of a RuntimeError."""
    signs = ("out of memory", "can't allocate memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def needs_new_process(error: BaseException) -> bool:
    """After a CUDA error every later call in the process fails too, whichever fit makes it."""
    return is_out_of_memory(error) or isinstance(error, torch.AcceleratorError) or "CUDA error" in str(error)


def cause_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"

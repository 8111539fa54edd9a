"""Tunes glibc's allocator for a process that makes the same large tensors again and again."""

import ctypes
import platform

from core.store.settings import MIB

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Otherwise each pass's activations go back to the kernel, and are faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 256 * MIB)
        mallopt(M_MMAP_THRESHOLD, 32 * MIB)

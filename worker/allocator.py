"""Tunes glibc's allocator for a process that makes the same large tensors again and again."""

import ctypes
import platform

from core.store.settings import MIB

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
#: For a process's environment, since glibc reads it at the start. Larger blocks than those kept are
#: faulted in for each pass, which takes half of a step on a large graph unless the pages are huge.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def keep_freed_memory() -> None:
    """Otherwise each pass's activations go back to the kernel, and are faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_TRIM_THRESHOLD, 256 * MIB)
        mallopt(M_MMAP_THRESHOLD, 32 * MIB)  # keeping all blocks doubled the peak, by fragments

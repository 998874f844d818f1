"""A simulation of a full disk."""

import builtins
import errno
import io
import os
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def simulate_full_disk(directory, free_bytes=0, pattern="*"):
    """Raise ENOSPC after `free_bytes` are written to files under `directory` matching `pattern`."""
    real_open = io.open

    class QuotaFile(io.FileIO):
        def write(self, data):
            nonlocal free_bytes
            if not free_bytes:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            written_count = super().write(bytes(data)[:free_bytes])
            free_bytes -= written_count
            return written_count

    def open_with_quota(
        file, mode="r", buffering=-1, encoding=None, errors=None, newline=None, **options
    ):
        path = Path(file) if isinstance(file, str | Path) else Path()
        if mode[0] == "r" or not (path.is_relative_to(directory) and path.match(pattern)):
            return real_open(file, mode, buffering, encoding, errors, newline, **options)
        buffered = io.BufferedWriter(QuotaFile(file, mode[0]))
        return buffered if "b" in mode else io.TextIOWrapper(buffered, encoding, errors, newline)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(io, "open", open_with_quota)
        patch.setattr(builtins, "open", open_with_quota)
        yield

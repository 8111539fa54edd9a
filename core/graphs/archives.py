"""Zip files (.npz, .pt and .zip), opened only once their unpacked size is known to be fair."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from core.graphs.limits import GraphLimits
from ugprompt.errors import InputError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError)
_ENCRYPTED = 0x1


@contextmanager
def open_archive(source: Path | bytes, limits: GraphLimits) -> Iterator[zipfile.ZipFile]:
    """`zipfile` never unpacks a deflated member past its declared size, so that sum is a bound."""
    size = len(source) if isinstance(source, bytes) else source.stat().st_size
    try:
        with zipfile.ZipFile(
            io.BytesIO(source) if isinstance(source, bytes) else source
        ) as archive:
            members = archive.infolist()
            limits.check("archive_members", len(members))
            limits.check_unpacked(sum(member.file_size for member in members), size)
            for member in members:
                if not 0 <= member.header_offset < size:
                    raise zipfile.BadZipFile(f"{member.filename!r} lies outside the file")
                if member.flag_bits & _ENCRYPTED:
                    raise InputError("The archive is encrypted. Pack it without a password.")
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InputError("Pack the archive with deflate, the usual method, or none.")
            yield archive
    except _DAMAGE as error:
        raise InputError(f"This is not a whole .npz, .pt or .zip file: {error}") from None

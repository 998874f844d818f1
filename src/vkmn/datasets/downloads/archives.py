"""Safe extraction of archives that may be corrupt or malicious."""

import gzip
import lzma
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple, cast

from vkmn.inputs.limits import MAX_EXTRACTED_BYTES, MAX_FILES

_CHUNK_BYTES = 1 << 20
# zipfile raises the last two for encrypted members and unsupported compression methods.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError,
    UnicodeError, RuntimeError, NotImplementedError,
)  # fmt: skip


class InvalidArchiveError(Exception):
    """The archive cannot be extracted. The message is a clause that gives the reason."""


class _Member(NamedTuple):
    name: str
    size: int  # declared size in bytes; neither library reads past it
    is_regular_file: bool
    open: Callable[[], IO[bytes]]


def is_archive(path: Path) -> bool:
    """Return whether `extract_archive` supports the extension of `path`."""
    return path.name.endswith((".zip", ".tar.gz"))


def extract_archive(archive: Path, output_directory: Path) -> list[str]:
    """Extract the regular files of `archive` to `output_directory`; return their relative paths."""
    names, total_bytes = [], 0
    is_zip = archive.suffix.lower() == ".zip"
    members = _iter_zip_members(archive) if is_zip else _iter_tar_members(archive)
    try:
        with closing(members):
            for file_count, member in enumerate(members, 1):
                total_bytes += member.size
                _check_archive_limits(total_bytes, file_count)
                parts = _validate_member_path(member)
                # Hidden files are archiver metadata, and could overwrite the download's state
                # files.
                if not parts[0].startswith((".", "__MACOSX")):
                    _extract_member(member, output_directory.joinpath(*parts))
                    names.append("/".join(parts))
    except _CORRUPTION_ERRORS as error:
        raise InvalidArchiveError("it is corrupt or truncated") from error
    if not names:
        raise InvalidArchiveError("it is empty")
    return names


def _check_archive_limits(total_bytes: int, file_count: int) -> None:
    if total_bytes > MAX_EXTRACTED_BYTES or file_count > MAX_FILES:
        raise InvalidArchiveError(
            f"it contains more than {MAX_EXTRACTED_BYTES / 10**9:g} GB or {MAX_FILES:,} files"
        )


def _validate_member_path(member: _Member) -> tuple[str, ...]:
    path = PureWindowsPath(member.name)  # stricter than POSIX: both separators, and drives
    # Windows strips trailing dots and spaces, so `.. ` is also a path traversal.
    has_traversal = any(not part.strip(". ") or ":" in part for part in path.parts)
    if path.anchor or has_traversal or not path.parts:
        raise InvalidArchiveError(f"its member {member.name!r} is outside the output directory")
    if not member.is_regular_file:
        raise InvalidArchiveError(f"its member {member.name!r} is a link or a device")
    return path.parts


def _extract_member(member: _Member, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with member.open() as source, path.open("wb") as target:
        shutil.copyfileobj(source, target, _CHUNK_BYTES)


def _open_zip(path: Path) -> zipfile.ZipFile:
    try:  # macOS writes UTF-8 names without setting the flag that declares them
        return zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(path)


def _iter_zip_members(path: Path) -> Generator[_Member]:
    with _open_zip(path) as archive:
        infos = archive.infolist()  # unlike tar, zip declares all sizes before extraction
        _check_archive_limits(sum(info.file_size for info in infos), len(infos))
        for info in infos:
            if not info.is_dir():
                is_regular_file = not stat.S_ISLNK(info.external_attr >> 16)
                yield _Member(
                    info.filename, info.file_size, is_regular_file, partial(archive.open, info)
                )


def _iter_tar_members(path: Path) -> Generator[_Member]:
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
        for info in archive:
            if not info.isdir():
                opener = cast(Callable[[], IO[bytes]], partial(archive.extractfile, info))
                yield _Member(info.name, info.size, info.isfile(), opener)
        while stream.read(_CHUNK_BYTES):  # gzip verifies its checksum only at the end of the stream
            pass

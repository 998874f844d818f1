"""Private temporary directories that hold an upload's tables and images until it is imported."""

import os
import secrets
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from vkmn.inputs.image_files import is_visible_image
from vkmn.knowledge.formats.bundles import open_bundle
from vkmn.knowledge.reference_images import encode_reference_jpegs
from vkmn.server.errors import TooLargeError
from vkmn.server.middleware import RequestLimits
from vkmn.utils.errors import NotFoundError, VkmnError

IDLE_TIMEOUT_SECONDS = 3600
MAX_OPEN_UPLOADS = 8
_MAX_PATH_DEPTH = 16
_DIRECTORY_PREFIX = "vkmn-upload-"
_EXPIRED_MESSAGE = "That upload was added already, or has expired. Choose the files again."


class StagedUpload:
    """The files of one upload, under the relative paths that they have on the client."""

    def __init__(self, limits: RequestLimits) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix=_DIRECTORY_PREFIX))  # mode 0o700
        self.lock = threading.RLock()
        self._limits = limits
        self._file_count = self._byte_count = 0
        self._remaining_bytes: dict[Path, int] = {}  # of each incomplete file
        self._complete_paths: set[Path] = set()

    def write_chunk(self, relative_path: str, size: int, offset: int, chunk: bytes) -> None:
        """Append `chunk` to a file of `size` bytes in total. An `offset` of 0 creates the file."""
        path = self._resolve_path(relative_path)
        remaining_bytes = self._remaining_bytes.get(path) if offset else size
        if remaining_bytes != size - offset or offset + len(chunk) > size:
            raise VkmnError(f"The chunk at offset {offset} of {relative_path!r} is out of order.")
        if not offset:
            self._reserve_capacity(relative_path, size)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab" if offset else "xb") as file:
                file.write(chunk)
            self._remaining_bytes[path] = size - offset - len(chunk)
            if not self._remaining_bytes[path]:
                self._finish_file(path)
        except FileExistsError as error:
            raise VkmnError(f"Two files have the path {relative_path!r}. Rename one.") from error
        except OSError as error:
            raise VkmnError(
                f"Cannot save {relative_path[:200]!r}: {error.strerror}. "
                "Rename it, or free some disk space."
            ) from error

    def get_file(self, relative_path: str) -> Path:
        if (path := self._resolve_path(relative_path)) not in self._complete_paths:
            raise NotFoundError(f"The upload has no complete file {relative_path!r}. Send it.")
        return path

    def extract_archive(self, relative_path: str) -> list[str]:
        """Stage the tables and images of a staged ZIP file, and return the tables' paths."""
        prefix = f"{relative_path[: -len('.zip')]} (ZIP)"
        try:
            with open_bundle(self.get_file(relative_path)) as bundle:
                staged_paths = {
                    path: f"{prefix}/{member.as_posix()}"
                    for path in bundle.directory.rglob("*")
                    if is_visible_image(member := path.relative_to(bundle.directory))
                    or path in bundle.fact_paths
                }
                for path, staged_path in staged_paths.items():
                    if path.is_file():  # `size` is checked before a larger file is read in full
                        with path.open("rb") as file:
                            content = file.read(self._limits.upload_bytes)
                        self.write_chunk(staged_path, path.stat().st_size, 0, content)
                return [staged_paths[path] for path in bundle.fact_paths]
        except VkmnError as error:
            raise type(error)(str(error).replace(f"{self.directory}{os.sep}", "")) from error

    def copy_file(self, source: Path, relative_path: str) -> None:
        """Copy the staged file `source`, unless `relative_path` is invalid or exceeds a limit."""
        with suppress(VkmnError):
            content = source.read_bytes()
            self.write_chunk(relative_path, len(content), 0, content)

    def list_images(self) -> list[Path]:
        return [path for path in self._complete_paths if self._is_image(path)]

    def _is_image(self, path: Path) -> bool:
        return is_visible_image(path.relative_to(self.directory))

    def _finish_file(self, path: Path) -> None:
        # Each preview reads every image, so downscale it once. Its digest does not change.
        # An unreadable image is left as it is, for the preview to report.
        if self._is_image(path) and isinstance(jpeg := encode_reference_jpegs([path])[0], bytes):
            path.write_bytes(jpeg)
        del self._remaining_bytes[path]
        self._complete_paths.add(path)

    def _reserve_capacity(self, relative_path: str, size: int) -> None:
        limits = self._limits
        is_archive = relative_path.lower().endswith(".zip")
        if size > (max_bytes := limits.archive_bytes if is_archive else limits.upload_bytes):
            raise TooLargeError(
                f"{relative_path!r} exceeds the limit of {max_bytes / 1e6:g} MB for one file."
            )
        if self._file_count >= limits.staged_files or self._byte_count + size > limits.staged_bytes:
            raise TooLargeError(
                f"An upload is limited to {limits.staged_files:,} files and "
                f"{limits.staged_bytes / 1e6:g} MB. Send less at a time."
            )
        self._file_count += 1
        self._byte_count += size

    def _resolve_path(self, relative_path: str) -> Path:
        parts = relative_path.split("/")
        path = self.directory / PurePosixPath(relative_path)
        if (
            len(parts) > _MAX_PATH_DEPTH
            or any(part in ("", ".", "..") or "\\" in part or "\0" in part for part in parts)
            or not path.is_relative_to(self.directory)  # a Windows drive
            or (hasattr(os.path, "isreserved") and os.path.isreserved(path))
        ):
            raise VkmnError(
                f"{relative_path[:200]!r} is not a relative path of at most {_MAX_PATH_DEPTH} "
                "components separated by '/'. Rename the file."
            )
        return path


class UploadStagingArea:
    """The open uploads. Beyond `MAX_OPEN_UPLOADS`, the least recently used one is deleted."""

    def __init__(self, limits: RequestLimits) -> None:
        self._limits = limits
        self._uploads: dict[str, StagedUpload] = {}  # least recently used first
        self._lock = threading.Lock()

    def create_upload(self) -> str:
        id = secrets.token_hex(16)
        with self._lock:
            self._uploads[id] = StagedUpload(self._limits)
            evicted_ids = list(self._uploads)[:-MAX_OPEN_UPLOADS]
        for evicted_id in evicted_ids:
            self.delete_upload(evicted_id)
        return id

    @contextmanager
    def lock_upload(self, id: str) -> Iterator[StagedUpload]:
        """Yield the upload `id` for exclusive use, and reset its idle timeout."""
        with self._lock:
            if id not in self._uploads:
                raise NotFoundError(_EXPIRED_MESSAGE)
            upload = self._uploads[id] = self._uploads.pop(id)
        with upload.lock:
            try:
                os.utime(upload.directory)
            except FileNotFoundError:
                raise NotFoundError(_EXPIRED_MESSAGE) from None
            yield upload

    def delete_upload(self, id: str) -> None:
        with self._lock:
            upload = self._uploads.pop(id, None)
        if upload:
            with upload.lock:
                shutil.rmtree(upload.directory, ignore_errors=True)

    def delete_all_uploads(self) -> None:
        for id in list(self._uploads):
            self.delete_upload(id)


def delete_expired_uploads() -> None:
    """Delete the directories idle for `IDLE_TIMEOUT_SECONDS`, including a killed server's."""
    for directory in Path(tempfile.gettempdir()).glob(f"{_DIRECTORY_PREFIX}*"):
        with suppress(OSError):
            if time.time() - directory.lstat().st_mtime > IDLE_TIMEOUT_SECONDS:
                shutil.rmtree(directory)

"""Resumable HTTP download of one file, with retries."""

import re
import time
from collections.abc import Callable
from pathlib import Path

import requests
import urllib3

from vkmn.utils.errors import VkmnError
from vkmn.utils.files import flush_to_disk

ProgressCallback = Callable[[int, int | None], None]  # (bytes downloaded, total bytes if known)

_RETRY_DELAYS_SECONDS = (1.0, 2.0, 4.0, 8.0)  # backoff between attempts that make no progress
_TIMEOUT_SECONDS = 60
_CHUNK_BYTES = 1 << 16
_RETRYABLE_STATUS_CODES = (408, 429, 500, 502, 503, 504)
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")


class _RetryableError(Exception):
    """The attempt failed, but a retry may succeed."""


class _PermanentError(Exception):
    """The attempt failed, and a retry would fail too."""


class _PartialDownload:
    """The bytes downloaded so far, and the version (ETag or Last-Modified) they belong to."""

    def __init__(self, path: Path) -> None:
        self.data_path = path.with_name(f"{path.name}.part")
        self._version_path = path.with_name(f"{path.name}.version")

    @property
    def size(self) -> int:
        return self.data_path.stat().st_size if self.data_path.exists() else 0

    @property
    def version(self) -> str:
        return self._version_path.read_text("latin-1") if self._version_path.exists() else ""

    def restart(self, version: str = "") -> None:
        # Truncate first, or a crash could leave old bytes labeled with the new version.
        self.data_path.write_bytes(b"")
        self._version_path.write_text(version, "latin-1")

    def commit(self, path: Path) -> None:
        flush_to_disk(self.data_path)
        self.data_path.replace(path)
        self._version_path.unlink()


def fetch_file(url: str, path: Path, on_progress: ProgressCallback) -> None:
    """Download `url` to `<path>.part`, and rename it to `path` once it is complete."""
    partial = _PartialDownload(path)
    max_size, delays = partial.size, iter(_RETRY_DELAYS_SECONDS)
    while True:
        try:
            _resume_download(url, partial, on_progress)
        except _PermanentError as error:
            raise VkmnError(
                f"Cannot download {url}: {error}. "
                f"If it has moved, save the file as {path} and run the command again."
            ) from error
        except (_RetryableError, requests.RequestException, urllib3.exceptions.HTTPError) as error:
            if partial.size > max_size:
                max_size, delays = partial.size, iter(_RETRY_DELAYS_SECONDS)
            if (delay := next(delays, None)) is None:
                raise VkmnError(
                    f"Cannot download {url}: {_describe_error(error)}. "
                    "Check the connection, then run the command again to resume."
                ) from error
            time.sleep(delay)
        else:
            partial.commit(path)
            return


def _resume_download(url: str, partial: _PartialDownload, on_progress: ProgressCallback) -> None:
    headers = {"Accept-Encoding": "identity"}  # byte ranges refer to the encoded content
    # Without a version, the remaining bytes could belong to a different file.
    if partial.size and partial.version:
        headers |= {"Range": f"bytes={partial.size}-", "If-Range": partial.version}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code in (206, 416):
            total_bytes: int | None = _validate_range_response(response, partial)
            if partial.size == total_bytes:
                return
        else:
            _check_file_response(response)
            partial.restart(_get_resource_version(response))
            total_bytes = response.raw.length_remaining
        with partial.data_path.open("ab") as file:
            # read1 returns the bytes available, so a dropped connection loses none.
            while chunk := response.raw.read1(_CHUNK_BYTES):
                file.write(chunk)
                file.flush()  # so that a killed process loses none either
                on_progress(file.tell(), total_bytes)
    if total_bytes not in (None, partial.size):
        raise _RetryableError("the response ended before the end of the file")


def _validate_range_response(response: requests.Response, partial: _PartialDownload) -> int:
    """Return the total size in bytes if `response` continues `partial`. Otherwise restart it."""
    content_range = response.headers.get("Content-Range", "")
    # Some servers honor Range but ignore If-Range, so the version is checked here too.
    if _get_resource_version(response) == partial.version:
        if content_range == f"bytes */{partial.size}":  # complete, but not yet renamed
            return partial.size
        match = _CONTENT_RANGE.fullmatch(content_range)
        if match and int(match[1]) == partial.size:
            return int(match[2])
    partial.restart()
    raise _RetryableError("the server sent a different byte range than requested")


def _check_file_response(response: requests.Response) -> None:
    if response.status_code != 200:
        error_class = (
            _RetryableError if response.status_code in _RETRYABLE_STATUS_CODES else _PermanentError
        )
        raise error_class(f"the server responded with status {response.status_code}")
    if response.headers.get("Content-Type", "").startswith("text/html"):
        raise _PermanentError("the server sent a web page instead of the file")


def _get_resource_version(response: requests.Response) -> str:
    """Return a validator for If-Range: a strong ETag, or else Last-Modified."""
    etag = response.headers.get("ETag", "")
    return etag if etag and not etag.startswith("W/") else response.headers.get("Last-Modified", "")


def _describe_error(error: Exception) -> str:
    match error:
        case _RetryableError():
            return str(error)
        case requests.exceptions.SSLError():
            return "the TLS connection failed"
        case requests.Timeout() | urllib3.exceptions.TimeoutError():
            return f"the request timed out after {_TIMEOUT_SECONDS} seconds"
        case requests.RequestException():
            return "the server cannot be reached"
    return "the connection was interrupted"

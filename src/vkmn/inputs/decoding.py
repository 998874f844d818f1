"""Size-limited gzip decompression and character decoding of text files."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet

from vkmn.inputs.limits import MAX_COMPRESSION_RATIO, MAX_TABLE_BYTES
from vkmn.utils.errors import VkmnError

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_NON_JAPANESE = re.compile(r"[^\x00-\x7f\u3000-\u30ff\u4e00-\u9fff]")
_CHUNK_BYTES = 1 << 20
_RATIO_CHECK_MIN_BYTES = 20_000_000  # smaller content may have any compression ratio
# The encodings that spreadsheets write. Rarer candidates cause misdetection of short files.
_CANDIDATE_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("cp932", "cp949", "gb18030", "big5", "cp850", "cp866", "mac-roman"),
)


def read_decompressed_bytes(path: Path) -> bytes:
    """Return the content of `path`, decompressed if it is gzip."""
    size = path.stat().st_size  # 0 for a pipe
    check_decompressed_size(path, size)
    with path.open("rb") as file:
        if size > 4 and _is_gzip(file):
            _check_gzip_trailer_size(path, file, size)
        with open_decompressed(path, file) as stream:
            return _read_within_limits(path, stream, size)


@contextmanager
def open_decompressed(path: Path, file: io.BufferedReader) -> Iterator[io.BufferedIOBase]:
    """Yield `file`, wrapped in a decompressor if it is gzip. `path` is for error messages."""
    try:
        yield gzip.GzipFile(fileobj=file) if _is_gzip(file) else file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise VkmnError(f"{path} is damaged or truncated. Copy or download it again.") from error


def check_decompressed_size(path: Path, size: int, compressed_size: int = 0) -> None:
    """Raise if `size` bytes, or their ratio to a nonzero `compressed_size`, exceed the limits."""
    if size > MAX_TABLE_BYTES:
        raise VkmnError(
            f"{path} holds more than {MAX_TABLE_BYTES // 10**6} MB. Split it into smaller files."
        )
    if compressed_size and size > max(
        _RATIO_CHECK_MIN_BYTES, MAX_COMPRESSION_RATIO * compressed_size
    ):
        raise VkmnError(
            f"{path} decompresses to more than {MAX_COMPRESSION_RATIO} times its size. "
            "If you trust it, save it as plain CSV."
        )


def _is_gzip(file: io.BufferedReader) -> bool:
    return file.peek(2)[:2] == b"\x1f\x8b"


def _check_gzip_trailer_size(path: Path, file: io.BufferedReader, compressed_size: int) -> None:
    """Check the size in the gzip trailer without decompressing. It is arbitrary if truncated."""
    file.seek(-4, io.SEEK_END)
    declared_size = int.from_bytes(file.read(4), "little")
    file.seek(0)
    if MAX_TABLE_BYTES < declared_size <= MAX_COMPRESSION_RATIO * compressed_size:
        raise VkmnError(
            f"{path} holds more than {MAX_TABLE_BYTES // 10**6} MB, or is truncated. "
            "Split it into smaller files, or copy it again."
        )


def _read_within_limits(path: Path, file: io.BufferedIOBase, compressed_size: int) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(_CHUNK_BYTES):
        data.write(chunk)
        check_decompressed_size(path, data.tell(), compressed_size)
    return data.getvalue()


def decode_text(path: Path, data: bytes, encoding: str = "") -> tuple[str, str]:
    """Return the text of `data` and its codec name. An empty `encoding` is detected."""
    codec = encoding or _detect_encoding(data)
    try:
        text = data.decode(codec).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise VkmnError(
            f"{path}, line {line_number}: the text is not valid {codec}, so the file has another "
            "encoding or is not a text table. Specify its encoding, or save it as UTF-8."
        ) from error
    except (LookupError, ValueError) as error:
        raise VkmnError(
            f"{encoding!r} is not a text encoding. Use a name such as utf-8, cp1252 or shift_jis."
        ) from error
    if "\0" in text:
        raise VkmnError(
            f"{path} is not a text table: it holds NUL characters. "
            "Save it as CSV in UTF-8 or as .xlsx, or specify its encoding."
        )
    return replace_surrogates(text) if encoding else text, codecs.lookup(codec).name


def _detect_encoding(data: bytes) -> str:
    result = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_CANDIDATE_ENCODINGS, compat_names=False
    )
    if result["encoding"] in ("mac-roman", "cp850") and _has_only_japanese_words(data):
        return "cp932"
    return result["encoding"] or "utf-8"  # None for a short text with a control character


def _has_only_japanese_words(data: bytes) -> bool:
    """Return whether all non-ASCII text is whole Shift JIS words, which chardet misses if few."""
    text = data.decode("cp932", errors="replace")
    # A Latin word has an ASCII letter next to its accented ones.
    return not (
        re.search(rb"[A-Za-z][\x80-\xff]|[\x80-\xff][A-Za-z]", data) or _NON_JAPANESE.search(text)
    )


def replace_surrogates(text: str) -> str:
    """Replace each unpaired surrogate, which UTF-8 cannot encode, with U+FFFD."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)

"""Opening a bundle: a ZIP archive or a directory that holds fact files and their photos."""

import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from vkmn.datasets.downloads.archives import InvalidArchiveError, extract_archive
from vkmn.inputs.image_files import is_visible_image
from vkmn.inputs.limits import MAX_COMPRESSION_RATIO
from vkmn.inputs.table_parsers import get_file_extension
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import translate_read_errors

MAX_BUNDLE_BYTES = 5_000_000_000  # after extraction
MAX_BUNDLE_FILES = 100_000
MAX_BUNDLE_FACT_FILES = 100
_MIN_RATIO_CHECK_BYTES = 20_000_000  # a smaller archive is harmless at any compression ratio
# `.txt` is omitted: among other files, it is usually a README.
_FACT_FILE_EXTENSIONS = (
    ".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".ttl", ".nt",
)  # fmt: skip
# Hidden files, NAS and macOS metadata, and Office's lock files.
_METADATA_PREFIXES = (".", "@eaDir", "__MACOSX", "~$")


class Bundle(NamedTuple):
    directory: Path  # temporary, for an archive
    fact_paths: list[Path]
    image_count: int


def is_bundle(path: Path) -> bool:
    return path.suffix.lower() == ".zip" or os.path.isdir(path)  # noqa: PTH112 (never raises)


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Yield the contents of `path`. An archive's files exist only within the context."""
    if path.is_dir():
        yield _scan_directory(path, path)
        return
    with tempfile.TemporaryDirectory() as directory:
        _extract_zip(path, Path(directory))
        yield _scan_directory(path, Path(directory))


def _extract_zip(path: Path, output_directory: Path) -> None:
    try:
        with translate_read_errors(path), zipfile.ZipFile(path) as archive:
            sizes, compressed_size = [i.file_size for i in archive.infolist()], path.stat().st_size
        if sum(sizes) > MAX_BUNDLE_BYTES or len(sizes) > MAX_BUNDLE_FILES:
            raise _build_size_error(path)
        if sum(sizes) > max(_MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * compressed_size):
            raise InvalidArchiveError(f"it expands to over {MAX_COMPRESSION_RATIO} times its size")
        extract_archive(path, output_directory)
    except (zipfile.BadZipFile, UnicodeError, NotImplementedError) as error:
        raise VkmnError(f"{path} is not a complete ZIP archive. Create it again.") from error
    except InvalidArchiveError as error:
        raise VkmnError(
            f"Cannot extract {path}: {error}. Create it again, without a password."
        ) from error
    except OSError as error:
        raise VkmnError(
            f"Cannot extract {path}: {error.strerror or error}. "
            "Free some disk space, or create it again."
        ) from error


def _scan_directory(path: Path, root: Path) -> Bundle:
    def raise_error(error: OSError) -> None:
        raise error

    fact_paths, file_count, image_count = [], 0, 0
    with translate_read_errors(path):
        for directory, subdirectories, filenames in root.walk(on_error=raise_error):
            subdirectories[:] = [n for n in subdirectories if not n.startswith(_METADATA_PREFIXES)]
            file_count += len(filenames) + len(subdirectories)
            if file_count > MAX_BUNDLE_FILES:
                raise _build_size_error(path)
            for name in (name for name in filenames if not name.startswith(_METADATA_PREFIXES)):
                image_count += is_visible_image(Path(name))
                if get_file_extension(Path(name)) in _FACT_FILE_EXTENSIONS:
                    fact_paths.append(directory / name)
    if not fact_paths:
        raise VkmnError(f"{path} has no table. Add a CSV file or workbook that lists the things.")
    if len(fact_paths) > MAX_BUNDLE_FACT_FILES:
        raise VkmnError(f"{path} has over {MAX_BUNDLE_FACT_FILES} tables. Add fewer at a time.")
    return Bundle(root, sorted(fact_paths), image_count)


def _build_size_error(path: Path) -> VkmnError:
    return VkmnError(
        f"{path} holds over {MAX_BUNDLE_BYTES / 10**9:g} GB or {MAX_BUNDLE_FILES:,} files. "
        "Split it into smaller parts."
    )

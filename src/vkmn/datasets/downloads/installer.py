"""Dataset installation: download each file, extract it, move its contents and record them."""

import filecmp
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
from rich import progress
from rich.console import Console

from vkmn.datasets.downloads.archives import InvalidArchiveError, extract_archive, is_archive
from vkmn.datasets.downloads.http_client import ProgressCallback, fetch_file
from vkmn.datasets.downloads.sources import DATASET_SOURCES, RemoteFile
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically
from vkmn.utils.progress import show_spinner

# Inside the dataset's directory, so that moving a finished file is an atomic rename.
_WORK_DIRECTORY_NAME = ".download"


def get_remote_files(name: str, include_images: bool = False) -> list[RemoteFile]:
    """Return the files of the dataset `name`, ignoring case and hyphens."""
    for dataset_name, source in DATASET_SOURCES.items():
        if _normalize_dataset_name(dataset_name) == _normalize_dataset_name(name):
            return source.files + source.image_archives if include_images else source.files
    raise VkmnError(
        f"There is no dataset named {name!r}. Choose from {', '.join(DATASET_SOURCES)}."
    )


def download_remote_file(remote_file: RemoteFile, output_directory: Path) -> bool:
    """Install `remote_file` under `output_directory`. Return False if it was already installed."""
    directory = output_directory / remote_file.directory_name
    work_directory = directory / _WORK_DIRECTORY_NAME
    manifest_path = work_directory / f"{remote_file.name}.done"
    try:
        if _is_installed(manifest_path, directory):
            return False
        work_directory.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(work_directory / "lock", timeout=0):
            download_path = work_directory / remote_file.name
            if not download_path.exists():
                with _show_download_progress(remote_file.name) as on_progress:
                    fetch_file(remote_file.url, download_path, on_progress)
            names = _install_download(download_path, directory)
            with write_atomically(manifest_path) as temporary_path:
                temporary_path.write_text(json.dumps(names), encoding="utf-8")
            download_path.unlink(missing_ok=True)
    except filelock.Timeout as error:
        raise VkmnError(
            f"Another download is writing to {directory}. Wait for it to finish."
        ) from error
    except OSError as error:
        raise VkmnError(
            f"Cannot write {remote_file.name} into {directory}: {error.strerror or error}. "
            "Choose a writable directory with free space and no conflicting files, and retry."
        ) from error
    return True


def _normalize_dataset_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _is_installed(manifest_path: Path, directory: Path) -> bool:
    """Return whether every file listed in the manifest exists in `directory`."""
    try:
        names = json.loads(manifest_path.read_bytes())
    except FileNotFoundError, ValueError:
        return False
    return all((directory / name).is_file() for name in names)


def _install_download(download_path: Path, directory: Path) -> list[str]:
    """Move the download, or its extracted contents, into `directory`. Return the relative paths."""
    if not is_archive(download_path):
        _check_no_conflicts(download_path.parent, directory, [download_path.name])
        download_path.replace(directory / download_path.name)
        return [download_path.name]
    staging_directory = download_path.with_name("unpacking")
    shutil.rmtree(staging_directory, ignore_errors=True)  # left over from a killed process
    try:
        with show_spinner(f"Unpacking {download_path.name}"):
            names = extract_archive(download_path, staging_directory)
            _check_no_conflicts(staging_directory, directory, names)
            _move_contents(staging_directory, directory)
    except InvalidArchiveError as error:
        download_path.unlink()  # otherwise every later run would fail on the same file
        raise VkmnError(
            f"Cannot extract {download_path.name}: {error}. Rerun the command to redownload it; "
            f"if that fails too, save a valid copy as {download_path}."
        ) from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    return names


def _check_no_conflicts(source: Path, target: Path, names: list[str]) -> None:
    """Raise if a file in `target` differs from its download, since it may contain user edits."""
    for name in names:
        target_path = target / name
        if target_path.is_file() and not filecmp.cmp(source / name, target_path, shallow=False):
            raise VkmnError(
                f"{target_path} exists, and differs from the download. "
                "Move or delete it, then run the command again."
            )


def _move_contents(source: Path, target: Path) -> None:
    """Move `source`'s entries to `target`. New directories move atomically; existing ones merge."""
    for entry in list(source.iterdir()):
        target_path = target / entry.name
        if entry.is_dir() and target_path.is_dir() and not target_path.is_symlink():
            _move_contents(entry, target_path)
        else:
            entry.replace(target_path)


@contextmanager
def _show_download_progress(name: str) -> Iterator[ProgressCallback]:
    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as progress_bar:
        task = progress_bar.add_task(name, total=None)
        yield lambda completed, total: progress_bar.update(task, completed=completed, total=total)

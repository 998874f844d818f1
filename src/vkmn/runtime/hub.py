"""Resolution of a pretrained model's files: a directory, the Hugging Face cache, or a download."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open

from vkmn.runtime.telemetry import disable_telemetry
from vkmn.utils.errors import VkmnError

TEXT_MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
IMAGE_MODEL_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")
_MAX_TIMEOUT_SECONDS = 86_400
_STALE_DOWNLOAD_SECONDS = 60


@contextmanager
def translate_model_file_errors(directory: Path) -> Iterator[None]:
    """Convert any exception to `VkmnError`: the model file parsers share no exception type."""
    try:
        yield
    except Exception as error:
        # A hub snapshot holds only symlinks, and a new download would reuse the damaged blobs.
        model_root = directory.parents[1] if directory.parent.name == "snapshots" else directory
        raise VkmnError(
            f"The model in {model_root} is damaged ({_get_first_line(error)}). "
            "Delete that directory, and download it again."
        ) from error


def _get_first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


class ModelSource(BaseModel):
    """A Hugging Face name and revision, or a local directory with the same layout."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    revision: str | None = None

    def resolve_directory(self, files: Sequence[str] = TEXT_MODEL_FILES) -> Path:
        """Return the model's directory, after downloading any of `files` missing or damaged."""
        if Path(self.name).is_dir():
            if missing := [name for name in files if not Path(self.name, name).is_file()]:
                raise VkmnError(f"{self.name} has no {missing[0]}. Copy the whole model there.")
            return Path(self.name)
        try:
            return self._resolve_files(files)[0].parent
        # The hub client propagates its HTTP library's exceptions, which have no common base class.
        except Exception as error:
            raise VkmnError(
                f"Could not download the model {self.name} from Hugging Face "
                f"({_get_first_line(error)}). "
                "Check the connection and the disk space, then try again."
            ) from error

    @property
    def cache_key(self) -> str:
        """Part of the names of stored caches, so it must not follow a rename of this class."""
        return f"Pretrained(name={self.name!r}, revision={self.revision!r})"

    def pin_revision(self, files: Sequence[str]) -> ModelSource:
        """Return a reproducible source: an absolute path, or a name with a commit hash."""
        directory = self.resolve_directory(files)
        if Path(self.name).is_dir():
            return ModelSource(name=str(directory.resolve()))
        # The snapshot directory is named after its commit hash.
        return ModelSource(name=self.name, revision=directory.name)

    def _resolve_files(self, files: Sequence[str]) -> list[Path]:
        disable_telemetry()
        # Loading by name would send a request every time. This reads only the local cache.
        from huggingface_hub import try_to_load_from_cache

        _remove_stale_downloads(self.name)
        cached_paths = [
            try_to_load_from_cache(self.name, name, revision=self.revision) for name in files
        ]
        paths = [Path(path) for path in cached_paths if isinstance(path, str)]
        if len(paths) < len(files):
            paths = [self._download_file(name) for name in files]
        return [
            path if _is_file_intact(path) else self._download_file(path.name, True)
            for path in paths
        ]

    def _download_file(self, name: str, force: bool = False) -> Path:
        from huggingface_hub import constants, hf_hub_download, logging

        # With a mirror these may be set to decades, which overflows httpcore2's connect timeout.
        constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
        constants.HF_HUB_DOWNLOAD_TIMEOUT = min(
            constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS
        )
        # Otherwise each retry adds two lines to the one-line error.
        logging.set_verbosity_error()  # type: ignore[no-untyped-call]
        return Path(hf_hub_download(self.name, name, revision=self.revision, force_download=force))


# Pinned to the bundled models' revision, so that all callers share one download.
MINILM = ModelSource(
    name="sentence-transformers/all-MiniLM-L6-v2",
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
)


def _remove_stale_downloads(model_name: str) -> None:
    """Delete the partial files of killed downloads, which the hub client never resumes."""
    from huggingface_hub import constants

    cache_directory = Path(constants.HF_HUB_CACHE)
    repository_name = f"models--{model_name.replace('/', '--')}"
    for path in (cache_directory / repository_name / "blobs").glob("*.incomplete"):
        # An active download holds this lock. The age check is for file systems that ignore locks.
        etag = path.name.partition(".")[0]
        lock = FileLock(cache_directory / ".locks" / repository_name / f"{etag}.lock", timeout=0)
        with suppress(OSError, NotImplementedError), lock:
            if time.time() - path.stat().st_mtime > _STALE_DOWNLOAD_SECONDS:
                path.unlink()


def _is_file_intact(path: Path) -> bool:
    """Detect a truncated file, but not a modified weight: this runs on every start."""
    try:
        if path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".safetensors":
            safe_open(path, framework="numpy")  # checks the header against the file's size
    except ValueError, SafetensorError:
        return False
    return True

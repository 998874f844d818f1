"""The OpenVINO backend. It converts each stage on first use, and caches the compiled graph."""

import secrets
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from vkmn.runtime.backend import Array, InferenceFunction, StageSpec, hash_stage
from vkmn.runtime.hub import ModelSource
from vkmn.runtime.openvino_conversion import ConversionSpec, convert_in_subprocess
from vkmn.runtime.openvino_core import get_compile_options, get_core, import_openvino
from vkmn.utils.cache import get_cache_directory
from vkmn.utils.cache_eviction import create_entry_lock, evict_if_due, update_access_time
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import flush_to_disk
from vkmn.utils.progress import show_spinner

_GRAPH_FILE = "graph.bin"
# Increment it when a graph changes but its outputs do not. Cached features stay valid.
_GRAPHS_VERSION = 2


class OpenVinoBackend:
    """The layers that have activation ranges in `layers` run in int8."""

    device, precision, is_exported = "cpu", "int8", False

    def __init__(self, layers: Mapping[str, Array]) -> None:
        self.layers = layers

    def resolve_model_directory(
        self, export_name: str, pretrained: ModelSource, file_names: Sequence[str]
    ) -> Path:
        return pretrained.resolve_directory(file_names)

    def compute_cache_key(
        self, stage: StageSpec, directory: Path, files: Sequence[Path] = ()
    ) -> str:
        return hash_stage(stage, directory, files, self.layers, [get_cpu_fingerprint()])

    def load_stage(
        self, stage: StageSpec, directory: Path, files: Sequence[Path] = ()
    ) -> InferenceFunction:
        spec = ConversionSpec(stage, directory, stage.select_layers(self.layers))
        return load_graph(self.compute_cache_key(stage, directory, files), spec)

    def is_converted(self, stage: StageSpec, directory: Path) -> bool:
        return get_graph_directory(self.compute_cache_key(stage, directory)).is_dir()


def get_graph_directory(fingerprint: str) -> Path:
    openvino_version = import_openvino().__version__.split("-")[0]
    return get_cache_directory() / "graphs" / f"{fingerprint}-{_GRAPHS_VERSION}-{openvino_version}"


def load_graph(fingerprint: str, spec: ConversionSpec) -> InferenceFunction:
    """Return the cached graph for `fingerprint`, building it from `spec` if missing or damaged."""
    directory = get_graph_directory(fingerprint)
    update_access_time(directory / _GRAPH_FILE)
    try:
        return _try_import_graph(directory) or _build_graph(directory, spec)
    except (OSError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[-1]
        raise VkmnError(
            f"Could not convert a model in {directory.parent} ({cause}). It needs 4 GB of memory, "
            "and 2 GB of disk space there or in the directory that VKMN_CACHE names."
        ) from error


def get_cpu_fingerprint() -> str:
    """Return an identifier of the CPU type, since different hosts may share a cache."""
    names = ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
    properties = [get_core().get_property("CPU", name) for name in names]
    return repr([*properties, np.show_config("dicts")["SIMD Extensions"]])


def _build_graph(directory: Path, spec: ConversionSpec) -> InferenceFunction:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with create_entry_lock(directory):
        if graph := _try_import_graph(directory):  # another process has just built it
            return graph
        _remove_partial_outputs(directory)
        # A unique name, because the converter of a killed process may still be writing.
        staging_directory = directory.with_name(
            f"{directory.name}.unfinished-{secrets.token_hex(4)}"
        )
        try:
            with show_spinner("Preparing a model for this CPU (first use only)"):
                convert_in_subprocess(spec, staging_directory / _GRAPH_FILE)
            for file in staging_directory.iterdir():
                flush_to_disk(file)
            shutil.rmtree(directory, ignore_errors=True)
            staging_directory.rename(directory)
        finally:
            _remove_partial_outputs(directory)
        evict_if_due(get_cache_directory())
        return _import_graph(directory)


def _remove_partial_outputs(directory: Path) -> None:
    for path in directory.parent.glob(f"{directory.name}.unfinished*"):
        shutil.rmtree(path, ignore_errors=True)


def _try_import_graph(directory: Path) -> InferenceFunction | None:
    with suppress(RuntimeError, FileNotFoundError, ValueError):
        return _import_graph(directory)
    return None


def _import_graph(directory: Path) -> InferenceFunction:
    mapped_graph = import_openvino().Tensor(
        np.memmap(directory / _GRAPH_FILE, mode="c"), shared_memory=True
    )
    compiled = get_core().import_model(mapped_graph, "CPU", get_compile_options())

    # The default argument keeps the memory map alive.
    def run_inference(*inputs: Array, _weights: object = mapped_graph) -> list[Array]:
        return list(compiled(list(inputs)).to_tuple())

    return run_inference

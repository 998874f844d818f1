"""VQA datasets from tables and official benchmark files, and their results files."""

from vkmn.datasets.example import Dataset, Example, Format
from vkmn.datasets.images import ImageDirectory
from vkmn.datasets.loading import read_dataset
from vkmn.datasets.overlap import shared_photos, without_shared_photos
from vkmn.datasets.results import Prediction, check_results_path, read_results, write_results

__all__ = [
    "Dataset",
    "Example",
    "Format",
    "ImageDirectory",
    "Prediction",
    "check_results_path",
    "read_dataset",
    "read_results",
    "shared_photos",
    "without_shared_photos",
    "write_results",
]

"""Parsing of a staged table together with the images that were uploaded with it."""

from collections import Counter
from pathlib import Path, PureWindowsPath

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.formats import Columns, FactFile, Selection, read_upload
from vkmn.server.staging import StagedUpload


def read_staged_table(
    upload: StagedUpload, relative_path: str, columns: Columns, selection: Selection
) -> FactFile:
    """Parse the file `relative_path`. No cell can name a file outside `upload`."""
    path, image_paths = upload.get_file(relative_path), upload.list_images()
    # The nearest ancestor with images, so that two directories can each have a `1.jpg`.
    ancestors = {parent for image_path in image_paths for parent in image_path.parents}
    image_directory = next(filter(ancestors.__contains__, path.parents), None)
    content = path.read_bytes()
    fact_file = read_upload(path.name, content, selection, columns=columns, images=image_directory)
    loose_paths = [path for path in image_paths if path.parent == upload.directory]
    if image_directory == upload.directory and (aliases := _match_by_name(fact_file, loose_paths)):
        # A file chooser drops the directory of `photos/mug.jpg`, so restore it.
        for name, image_path in aliases.items():
            upload.copy_file(image_path, name)
        fact_file = read_upload(
            path.name, content, selection, columns=columns, images=image_directory
        )
    return fact_file


def partition_image_names(fact_file: FactFile) -> tuple[list[str], list[str]]:
    """Return the image filenames in `fact_file` that were read, and those that were not."""
    images = [image for record in fact_file.records for image in record.images]
    missing_names = dict.fromkeys(name for name, digest in images if not digest)
    found_names = dict.fromkeys(name for name, _ in images if name not in missing_names)
    return list(found_names), list(missing_names)


def _match_by_name(fact_file: FactFile, image_paths: list[Path]) -> dict[str, Path]:
    """Map each missing image to the file with its last path component, if that is unambiguous."""

    def get_key(name: str) -> str:
        return normalize_text(PureWindowsPath(name).name)

    found_names, missing_names = partition_image_names(fact_file)
    name_counts = Counter(map(get_key, [*found_names, *missing_names]))
    file_counts = Counter(get_key(path.name) for path in image_paths)
    paths_by_key = {get_key(path.name): path for path in image_paths}
    return {
        name.replace("\\", "/"): paths_by_key[key]
        for name in missing_names
        if name_counts[key := get_key(name)] == file_counts[key] == 1
        and key != normalize_text(name)
    }

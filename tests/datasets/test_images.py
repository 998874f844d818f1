import pytest

from vkmn.datasets import Example, ImageDirectory
from vkmn.utils.errors import VkmnError


def find_image(directory, **fields):
    return ImageDirectory(directory).find_image(Example(id=0, question="Who?", **fields))


@pytest.mark.parametrize(
    "name",
    [
        "COCO_val2014_000000000042.jpg",
        "COCO_test2015_000000000042.JPG",
        "000000000042.jpg",
        "train2014/COCO_train2014_000000000042.jpg",
    ],
)
def test_coco_id_matches_any_coco_filename(write_file, tmp_path, name):
    path = write_file(name)
    write_file("42.jpg")
    assert find_image(tmp_path, image_id=42) == path
    assert find_image(tmp_path, image="COCO_val2014_000000000042.jpg").samefile(path)


@pytest.mark.parametrize("image_name", ["shop/mug.JPG", "shop/mug.jpg", "shop\\mug.jpg", "mug.jpg"])
def test_name_lookup_ignores_case_separator_and_subdirectory(write_file, tmp_path, image_name):
    path = write_file("shop/mug.JPG")
    assert find_image(tmp_path, image=image_name).samefile(path)


@pytest.mark.parametrize("image_name", ["c/mug.jpg", "mug.jpg", "c/jug.jpg", "x" * 300])
def test_ambiguous_or_missing_name_returns_expected_path(write_file, tmp_path, image_name):
    for name in ["a/mug.jpg", "b/mug.jpg", "a/jug.jpg"]:
        write_file(name)
    assert find_image(tmp_path, image=image_name) == tmp_path / image_name


def test_missing_coco_image_returns_expected_path(tmp_path):
    assert find_image(tmp_path, image_id=42) == tmp_path / "000000000042.jpg"


def test_symlinked_directories_are_visited_once(write_file, tmp_path):
    path = write_file("elsewhere/1.jpg")
    directory = tmp_path / "images"
    directory.mkdir()
    try:
        (directory / "VG_100K").symlink_to(path.parent, target_is_directory=True)
        (directory / "loop").symlink_to(directory, target_is_directory=True)
    except OSError:
        pytest.skip("no permission to create symlinks")
    assert find_image(directory, image="1.jpg").samefile(path)


def test_missing_directory_or_image_reference_raises(tmp_path):
    with pytest.raises(VkmnError, match="is not a directory"):
        ImageDirectory(tmp_path / "missing")
    with pytest.raises(VkmnError, match="Question 0 names no photo"):
        find_image(tmp_path)


def test_deleted_copy_does_not_make_filename_ambiguous(tmp_path):
    for directory in ("#recycle", "shelf"):
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "urn.jpg").touch()
    assert ImageDirectory(tmp_path).find_by_name("urn.jpg") == tmp_path / "shelf/urn.jpg"

import pytest

from vkmn.utils.errors import VkmnError
from vkmn.utils.files import write_atomically


def test_file_is_replaced_on_context_exit(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(OSError(28, "No space left"), VkmnError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_failure_preserves_original_and_removes_temporary_file(tmp_path, error, expected_type):
    path = tmp_path / "out.txt"
    path.write_text("old")

    def write_partially():
        with write_atomically(path) as temporary_path:
            temporary_path.write_text("ne")
            raise error

    with pytest.raises(expected_type):
        write_partially()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_file_mode_is_preserved(tmp_path):
    path = tmp_path / "out.txt"
    path.touch(0o600)
    original_mode = path.stat().st_mode
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
    assert path.stat().st_mode == original_mode


def test_missing_directory_error_names_target_path(tmp_path):
    with (
        pytest.raises(VkmnError, match=r"out\.txt"),
        write_atomically(tmp_path / "no/out.txt") as temporary_path,
    ):
        temporary_path.write_text("new")

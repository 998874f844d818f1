import pytest

from vkmn.datasets import read_dataset, shared_photos, without_shared_photos
from vkmn.utils.errors import VkmnError


@pytest.fixture
def create_table_dataset(write_file):
    def create(*images):
        rows = "".join(f"{image},What?\n" for image in images)
        return read_dataset(write_file("table.csv", f"image,question\n{rows}"))

    return create


@pytest.fixture
def genome_path(write_file):
    qas = [{"qa_id": n, "image_id": n, "question": "What?", "answer": "Mug."} for n in (1, 2, 42)]
    return write_file("question_answers.json", [{"qas": qas}])


def test_shared_images_match_by_coco_id(create_table_dataset, write_vqa_file):
    vqa_dataset = read_dataset(write_vqa_file())
    table_dataset = create_table_dataset(
        "val/COCO_val2014_000000000042.jpg", "42.jpg", "000000000043.jpg"
    )
    assert shared_photos([table_dataset], vqa_dataset) == ["val/COCO_val2014_000000000042.jpg"]
    assert shared_photos(
        [vqa_dataset, create_table_dataset("000000000042.jpg")], table_dataset
    ) == ["COCO 42"]


def test_shared_images_match_by_normalized_path(create_table_dataset):
    train = create_table_dataset("Mug.JPG", "mug.jpg", "shelf\\jug.jpg", "train/1.jpg", "")
    test = create_table_dataset("./mug.jpg", "shelf/jug.jpg", "test/1.jpg", "")
    assert shared_photos([train], test) == ["Mug.JPG", "shelf\\jug.jpg"]


@pytest.mark.parametrize("key", ["image_id", "id"])
def test_coco_split_images_are_removed_from_visual_genome(
    write_file, genome_path, write_vqa_file, key
):
    coco_ids = {1: 42, 2: None, 42: 7}
    write_file("image_data.json", [{key: n, "coco_id": coco_id} for n, coco_id in coco_ids.items()])
    train, val = read_dataset(genome_path), read_dataset(write_vqa_file())
    assert shared_photos([train], val) == ["1.jpg"]
    assert [e.image for e in without_shared_photos(train, [val]).examples] == ["2.jpg", "42.jpg"]


def test_removal_raises_without_coco_ids_or_remaining_examples(genome_path, write_vqa_file):
    val = read_dataset(write_vqa_file())
    with pytest.raises(VkmnError, match=r"image_data\.json in the same directory"):
        without_shared_photos(read_dataset(genome_path), [val])
    with pytest.raises(VkmnError, match="Every photo"):
        without_shared_photos(val, [val])

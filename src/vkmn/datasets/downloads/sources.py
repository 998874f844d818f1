"""URLs of each dataset's official files. None of these URLs has been tested."""

from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass(frozen=True)
class RemoteFile:
    """A file to download, and the name of the directory that its contents are installed in."""

    url: str
    directory_name: str

    @property
    def name(self) -> str:
        """The last component of the URL's path."""
        return urlsplit(self.url).path.rpartition("/")[2]


@dataclass(frozen=True)
class DatasetSource:
    """A dataset's files, and its image archives, which are downloaded only on request."""

    files: list[RemoteFile]
    image_archives: list[RemoteFile]


def _build_remote_files(directory_name: str, base_url: str, *names: str) -> list[RemoteFile]:
    return [RemoteFile(base_url + name, directory_name) for name in names]


def _build_coco_archives(*splits: str) -> list[RemoteFile]:
    # All datasets share one COCO directory, so each archive is downloaded once.
    return _build_remote_files(
        "coco", "http://images.cocodataset.org/zips/", *(f"{split}.zip" for split in splits)
    )


def _build_vqa_source(directory_name: str, prefix: str) -> DatasetSource:
    names = [f"{prefix}Questions_{split}_mscoco.zip" for split in ("Train", "Val", "Test")]
    names += [f"{prefix}Annotations_{split}_mscoco.zip" for split in ("Train", "Val")]
    files = _build_remote_files(
        directory_name, "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa/", *names
    )
    return DatasetSource(files, _build_coco_archives("train2014", "val2014", "test2015"))


DATASET_SOURCES = {
    "vqa-v1": _build_vqa_source("vqa-v1", ""),
    "vqa-v2": _build_vqa_source("vqa-v2", "v2_"),
    "ok-vqa": DatasetSource(
        _build_remote_files(
            "ok-vqa",
            "https://okvqa.allenai.org/static/data/",
            "OpenEnded_mscoco_train2014_questions.json.zip",
            "OpenEnded_mscoco_val2014_questions.json.zip",
            "mscoco_train2014_annotations.json.zip",
            "mscoco_val2014_annotations.json.zip",
        ),
        _build_coco_archives("train2014", "val2014"),
    ),
    "a-okvqa": DatasetSource(
        _build_remote_files(
            "a-okvqa",
            "https://prior-datasets.s3.us-east-2.amazonaws.com/aokvqa/",
            "aokvqa_v1p0.tar.gz",
        ),
        _build_coco_archives("train2017", "val2017", "test2017"),
    ),
    "fvqa": DatasetSource(
        # The published URL ends in dl=0, which returns Dropbox's preview page.
        _build_remote_files(
            "fvqa", "https://www.dropbox.com/s/iyz6l7jhbt6jb7q/", "new_dataset_release.zip?dl=1"
        ),
        image_archives=[],  # the images are in the archive above
    ),
    "visual-genome": DatasetSource(
        _build_remote_files(
            "visual-genome",
            "https://homes.cs.washington.edu/~ranjay/visualgenome/data/dataset/",
            "question_answers.json.zip",
            "image_data.json.zip",
            "relationships.json.zip",
            "object_alias.txt",
            "relationship_alias.txt",
        ),
        _build_remote_files(
            "visual-genome",
            "https://cs.stanford.edu/people/rak248/VG_100K_2/",
            "images.zip",
            "images2.zip",
        ),
    ),
    "conceptnet": DatasetSource(
        _build_remote_files(
            "conceptnet",
            "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/",
            "conceptnet-assertions-5.7.0.csv.gz",
        ),
        image_archives=[],
    ),
}

import gzip
import hashlib

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models

from vkmn.knowledge.embeddings.word_tables import read_glove
from vkmn.knowledge.facts import Fact
from vkmn.knowledge.word_vectors import mean_word_vectors
from vkmn.runtime.hub import ModelSource
from vkmn.utils.errors import VkmnError

FACTS = [Fact("Red mugs", "UsedFor", "zzz", "a:1"), Fact("red zzz", "usedfor", "!", "a:2")]


@pytest.fixture
def write_glove(tmp_path):
    def write_file(content):
        (path := tmp_path / "glove.txt").write_bytes(content)
        return path

    return write_file


@pytest.fixture
def model_source(tmp_path):
    vocabulary = ["[UNK]", "red", "mug", "##s", "used", "for"]
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(vocabulary)}))
    tokenizer.add_special_tokens(["[UNK]"])
    tokenizer.enable_padding(length=4, pad_id=1)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    table = np.float32([[99], [1], [2], [8], [10], [20]])
    save_file({"embeddings.word_embeddings.weight": table}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text("{}")
    return ModelSource(name=str(tmp_path))


def test_glove_file_yields_mean_vectors(write_glove):
    content = b"red 1 0\nmugs 3 4\nused 2 2\nfor 4 0\nother 9 9\n"
    vectors = mean_word_vectors(FACTS, write_glove(content))
    embeddings = vectors.lookup(["red mugs", "red zzz", "zzz", "!"])
    assert embeddings.tolist() == [[2, 2], [1, 0], [0, 0], [0, 0]]
    assert vectors.lookup(["UsedFor"], "relation").tolist() == [[3, 1]]
    assert vectors.record["without_vector"] == 2
    assert vectors.record["settings"] == {
        "source": "file",
        "name": "glove.txt",
        "sha256": hashlib.sha256(content).hexdigest(),
    }


def test_word_table_yields_mean_vectors(model_source):
    vectors = mean_word_vectors(FACTS, model_source)
    assert vectors.lookup(["red mugs", "red zzz", "zzz"]).tolist() == [[3], [1], [0]]
    assert vectors.lookup(["usedfor"], "relation").tolist() == [[15]]
    assert vectors.record["settings"]["source"] == "word table"


def test_model_without_word_table_raises(model_source, tmp_path):
    save_file({"other": np.zeros(1)}, tmp_path / "model.safetensors")
    with pytest.raises(VkmnError, match="no word table"):
        mean_word_vectors(FACTS, model_source)


@pytest.mark.parametrize(
    "content",
    [
        b"at 1 2\n7 3 4",
        b"7 3 4\nat 1 2\n",
        b"3 2\nat 1 2 \n7 3 4 \nother 5 6 \n",
        b"\xef\xbb\xbfat\t1\t2\r\n\r\n7\t3\t4\r\n",
        b". . . 0 0\nat name@domain.com 9 9\nat 1 2\nat home 9 9\n7 3 4\n",
        b"\xff\xfe 0 0\n\xc2\xa0 0 0\nat 1 2\n7 3 4\n",
        b"At 9 9\nat 1 2\nAT 8 8\n7 3 4\n",
        b"At 1 2\nAT 8 8\n7 3 4\n",
    ],
    ids=["plain", "digit", "word2vec", "windows", "spaces", "non-ASCII", "lowercase", "cased"],
)
def test_read_glove_accepts_format_variants(write_glove, content):
    vectors_by_word = read_glove(write_glove(content), {"at", "7", "absent"})
    assert {word: vector.tolist() for word, vector in vectors_by_word.items()} == {
        "at": [1, 2],
        "7": [3, 4],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "does not start with a word vector"),
        (b"subject,relation,object\n", "does not start with a word vector"),
        (gzip.compress(b"red 1 2\n", mtime=0), "unzipped"),
        (b"a 1 2\nred 1", "line 2: expected 2 numbers"),
        (b"a 1 2\nred 1 x\n", "line 2"),
        (b"1 2\nred 1 nan\n", "line 2"),
        (b"rouge 1 2\n", "no word of the facts"),
    ],
)
def test_invalid_file_raises(write_glove, content, message):
    with pytest.raises(VkmnError, match=message):
        mean_word_vectors(FACTS, write_glove(content))


def test_missing_file_raises(tmp_path):
    with pytest.raises(VkmnError, match="Cannot read"):
        mean_word_vectors(FACTS, tmp_path / "absent.txt")

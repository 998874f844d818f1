"""Reading word vectors from a GloVe-format file or a pretrained model's embedding table."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np
from safetensors import safe_open
from tokenizers import Tokenizer

from vkmn.inputs.text import normalize_text
from vkmn.knowledge.entry_vectors import Vectors
from vkmn.utils.errors import VkmnError
from vkmn.utils.files import translate_read_errors

_FORMAT_HINT = (
    "Give an unzipped text file with a word and its numbers on each line, as GloVe's are."
)


def read_glove(path: Path, vocabulary: Collection[str]) -> dict[str, Vectors]:
    """Return the vectors of the normalized words in `vocabulary`, parsing only their lines.

    If a word occurs in several casings, the lowercase one is used, or else the first.
    """
    with translate_read_errors(path), path.open("rb") as file:
        vectors_by_word: dict[str, Vectors] = {}
        for token, vector in _iter_word_vectors(path, file, vocabulary):
            if token in vocabulary or normalize_text(token) not in vectors_by_word:
                vectors_by_word[normalize_text(token)] = vector
        return vectors_by_word


def read_word_table(model_directory: Path, vocabulary: Collection[str]) -> dict[str, Vectors]:
    """Return each word's mean subword vector from a BERT-like model's input embeddings."""
    try:
        tokenizer = Tokenizer.from_file(str(model_directory / "tokenizer.json"))
        with safe_open(model_directory / "model.safetensors", framework="pt") as file:
            names = file.keys()
            name = next(name for name in names if name.endswith("word_embeddings.weight"))
            table = file.get_tensor(name).float().numpy()
    except Exception as error:  # the tokenizer raises a bare Exception
        raise VkmnError(
            f"The model in {model_directory} is damaged or has no word table. "
            "Download it again, or give a GloVe-format file."
        ) from error
    tokenizer.no_padding()
    # A word in an unsupported script maps to the unknown token, which has no information.
    special_ids = {i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    vectors_by_word = {}
    for word in vocabulary:
        token_ids = tokenizer.encode(word, add_special_tokens=False).ids
        if known_ids := [token_id for token_id in token_ids if token_id not in special_ids]:
            vectors_by_word[word] = table[known_ids].mean(0)
    return vectors_by_word


def _iter_word_vectors(
    path: Path, file: BinaryIO, vocabulary: Collection[str]
) -> Iterator[tuple[str, Vectors]]:
    # Bytes split only at ASCII spaces; some tokens hold other spaces, or are not valid UTF-8.
    first_line = file.readline().removeprefix(b"\xef\xbb\xbf")
    fields = first_line.split()
    lines = enumerate(chain([first_line], file), 1)
    if len(fields) == 2 and all(map(bytes.isdigit, fields)):  # word2vec's header line
        embedding_dim = int(fields[1])
        next(lines)
    else:
        embedding_dim = len(list(takewhile(_is_number, reversed(fields[1:]))))
    if not embedding_dim:
        raise VkmnError(f"{path} does not start with a word vector. {_FORMAT_HINT}")
    for line_number, line in lines:
        if (
            normalize_text(line.partition(b" ")[0].partition(b"\t")[0].decode(errors="replace"))
            not in vocabulary
        ):
            continue
        token, *numbers = line.rsplit(maxsplit=embedding_dim)
        if len(token.split()) > 1:  # such as `at name@domain.com`, which is not the word `at`
            continue
        vector = _parse_vector(numbers)
        if len(vector) != embedding_dim or not np.isfinite(vector).all():
            raise VkmnError(
                f"{path}, line {line_number}: expected {embedding_dim} numbers. {_FORMAT_HINT}"
            )
        yield token.decode(errors="replace"), vector


def _parse_vector(numbers: list[bytes]) -> Vectors:
    """Return `numbers` as a vector, or an empty vector if any is not a number."""
    with suppress(ValueError), np.errstate(over="ignore"):
        return np.array(list(map(float, numbers)), dtype=np.float32)
    return np.empty(0, dtype=np.float32)


def _is_number(field: bytes) -> bool:
    return len(_parse_vector([field])) == 1

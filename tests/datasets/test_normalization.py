import pytest

from vkmn.datasets.normalization import normalize_vqa_answer

NORMALIZED_BY_ANSWER = {
    "T-shirt": "t shirt",
    "1,000": "1000",
    "1,000-ish": "1000ish",
    "3.5": "3.5",
    "3.": "3",
    ".5": ".5",
    "St. Louis": "st louis",
    "10:30": "10:30",
    "The Two dogs": "2 dogs",
    "a": "",
    "none": "0",
    "zero ten": "0 10",
    "black/white": "black white",
    "twenty-one": "twenty 1",
    "eleven": "eleven",
    "50%": "50%",
    "it's & $ # *": "it's & $ # *",
    " red\tand\nblue ": "red and blue",
    "x-ray - t-shirt": "xray tshirt",
    "x-ray-\tb": "xray b",
    "." * 40 + "x": "." * 8 + "x",
    "Dont": "don't",
    "oclock": "o'clock",
    "twas": "'twas",
    "couldnt've couldn'tve couldntve": "couldn't've couldn't've couldntve",
    "yall'd've y'alld've y'all'dve": "y'all'd've y'all'd've y'all'd've",
    "somebody'd": "somebodyd",
    "Im Ive Id've": "im ive id've",
    "lets shes let's she's": "lets shes let's she's",
}


@pytest.mark.parametrize(("answer", "expected"), NORMALIZED_BY_ANSWER.items())
def test_normalization_matches_official_script(answer, expected):
    assert normalize_vqa_answer(answer) == expected


@pytest.mark.parametrize("mark", ';/[]"{}()=+\\_-><@`,?!')
def test_punctuation_separates_words(mark):
    assert normalize_vqa_answer(f"x{mark}y") == "x y"

import io
import subprocess
import sys
from contextlib import ExitStack

import pytest
from PIL import Image

from vkmn.inputs.images import ImageReadError, read_image
from vkmn.inputs.limits import MAX_PIXELS
from vkmn.inputs.pixel_limit import allow_large_images

IMPORT_SCRIPT = """
import importlib, os, pkgutil, warnings
import numpy, openpyxl  # their own warning filters are not under test
from PIL import Image

def get_global_state():
    return Image.MAX_IMAGE_PIXELS, "HEIF" in Image.OPEN, list(warnings.filters), dict(os.environ)

expected = get_global_state()
import vkmn.inputs, vkmn.knowledge.store
for module in pkgutil.walk_packages(vkmn.inputs.__path__, "vkmn.inputs."):
    importlib.import_module(module.name)
assert get_global_state() == expected
"""


def test_importing_leaves_global_state_unchanged():
    subprocess.run([sys.executable, "-c", IMPORT_SCRIPT], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [10, None])
@pytest.mark.parametrize("format", ["PNG", "TIFF", "WEBP", "GIF"])
def test_reading_ignores_and_restores_the_application_limit(monkeypatch, limit, format):
    Image.new("RGB", (64, 48)).save(buffer := io.BytesIO(), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)
    assert read_image(buffer.getvalue()).size == (64, 48)
    with pytest.raises(ImageReadError):
        read_image(b"not an image")
    assert limit == Image.MAX_IMAGE_PIXELS


def test_the_last_of_overlapping_contexts_restores_the_limit(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with ExitStack() as first, ExitStack() as second:
        first.enter_context(allow_large_images())
        second.enter_context(allow_large_images())
        first.close()
        assert Image.MAX_IMAGE_PIXELS == MAX_PIXELS
    assert Image.MAX_IMAGE_PIXELS == 10

"""OCR with RapidOCR's PP-OCRv6 models on OpenVINO."""

import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vkmn.inputs.boxes import Box, TextLine
from vkmn.inputs.images import ImageInput, read_image
from vkmn.runtime.telemetry import disable_telemetry

_MAX_ASPECT_RATIO = 16
_DECODED_SIDE = 768
_MIN_PIXEL_COUNT, _MAX_PIXEL_COUNT = 576 * 576, 1024 * 768
_lock = threading.Lock()  # the engine has one inference request for each model


@cache
def load_ocr_engine() -> Any:
    disable_telemetry()  # RapidOCR imports OpenVINO
    import rapidocr

    parameters: dict[str, Any] = {
        "Global.log_level": "critical",
        "EngineConfig.openvino.enable_cpu_pinning": False,
        "Det.limit_type": "max",
        "Det.limit_side_len": 2048,
        # By default every line is padded to 320 pixels, and to the longest line of its batch.
        "Rec.rec_img_shape": [3, 48, 64],
        "Rec.rec_batch_num": 1,
    }
    for stage in ("Det", "Cls", "Rec"):
        parameters[f"{stage}.engine_type"] = rapidocr.EngineType.OPENVINO
        # With an explicit path to the wheel's own model, RapidOCR downloads nothing.
        paths = Path(rapidocr.__file__).with_name("models").glob(f"*_{stage.lower()}_*.onnx")
        parameters[f"{stage}.model_path"] = str(min(paths))
    return rapidocr.RapidOCR(params=parameters)


def is_ocr_installed() -> bool:
    """Return whether the OCR libraries are installed. An export's environment may lack them."""
    return all(map(find_spec, ("rapidocr", "openvino")))


def read_label_text(image_input: ImageInput) -> list[TextLine]:
    """Return the lines of `image_input`, at a resolution sufficient for names and codes."""
    if not is_ocr_installed():
        return []
    image = read_image(image_input, min_side=_DECODED_SIDE)
    pixel_count = np.clip(image.width * image.height, _MIN_PIXEL_COUNT, _MAX_PIXEL_COUNT)
    return read_text_lines(image, int(pixel_count))


def read_text_lines(image: Image.Image, pixel_count: int) -> list[TextLine]:
    """Return the lines of `image` from top to bottom, after scaling it to about `pixel_count`."""
    if max(image.size) > _MAX_ASPECT_RATIO * min(image.size):
        return []
    scale = (pixel_count / (image.width * image.height)) ** 0.5
    size = round(image.width * scale), round(image.height * scale)
    with _lock:
        output = load_ocr_engine()(image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3))
    if not getattr(output, "txts", None):
        return []
    return [
        TextLine(text.strip(), Box.enclose(np.asarray(corners) / size), round(float(score), 4))
        for text, corners, score in zip(output.txts, output.boxes, output.scores, strict=True)
    ]

"""Decoding the barcodes and QR codes in an image."""

import math
import re
from typing import NamedTuple

import zxingcpp
from PIL import Image, ImageFilter
from zxingcpp import BarcodeFormat

from vkmn.inputs.images import ImageInput, read_image
from vkmn.linking.printed.gtins import GTIN_KEY_LENGTH, normalize_gtin

_LINEAR_FORMATS = [
    BarcodeFormat.EANUPC,
    BarcodeFormat.DataBar,
    BarcodeFormat.ITF,
    BarcodeFormat.Code39,
    BarcodeFormat.Code93,
    BarcodeFormat.Code128,
    BarcodeFormat.Codabar,
]
_MATRIX_FORMATS = [
    BarcodeFormat.QRCode,
    BarcodeFormat.DataMatrix,
    BarcodeFormat.Aztec,
    BarcodeFormat.PDF417,
]
_MIN_DRAFT_SIDE = 2000  # a 48 MP JPEG is decoded at 12 MP, and a 12 MP one in full
_MAX_PIXELS = 12_600_000
_MAX_RETRY_PIXELS = 3_200_000
_MIN_QUICK_DRAFT_SIDE = 1100  # a 12 MP JPEG is decoded at half size, even at a 16:9 aspect ratio
_MAX_QUICK_PIXELS = 3_200_000
_MAX_SIDE = 65_535  # zxing-cpp raises above it
_MAX_UPSCALE = 2.0
_UNSHARP_MASK = ImageFilter.UnsharpMask(radius=3, percent=200, threshold=0)

_GS1_GTIN = re.compile(r"\(01\)([0-9]{14})(?![0-9])")
_DIGITAL_LINK_GTIN = re.compile(
    r"https?://[^?#\s]+?/01/([0-9]{8}|[0-9]{12,14})(?:[/?#]\S*)?", re.IGNORECASE
)


class Barcode(NamedTuple):
    text: str
    gtin: str = ""  # its key, if the payload has one
    is_retail: bool = False  # whether the symbology, and not only a check digit, implies a GTIN


UNREADABLE_BARCODE = Barcode("")  # an EAN or UPC symbol whose every read fails its checksum


def decode_barcodes(image: ImageInput, *, is_quick: bool = False) -> list[Barcode]:
    """Return the distinct codes in `image`, or `UNREADABLE_BARCODE` alone.

    With `is_quick`, one pass runs on at most `_MAX_QUICK_PIXELS` pixels. Otherwise every retry
    pass also runs, since stopping at the first code would omit a second thing's code.
    """
    min_draft_side = _MIN_QUICK_DRAFT_SIDE if is_quick else _MIN_DRAFT_SIDE
    max_pixels = _MAX_QUICK_PIXELS if is_quick else _MAX_PIXELS
    grayscale = _scale_image(read_image(image, min_draft_side).convert("L"), max_pixels, 1)
    formats = zxingcpp.BarcodeFormats(_LINEAR_FORMATS + _MATRIX_FORMATS)
    results = zxingcpp.read_barcodes(grayscale, formats, return_errors=True)
    if not is_quick:
        results += _run_retry_passes(grayscale)
    barcodes = [_convert_result(result) for result in results if result.valid]
    if not barcodes and any(result.symbology == BarcodeFormat.EANUPC for result in results):
        return [UNREADABLE_BARCODE]
    return list(dict.fromkeys(barcodes))


def _run_retry_passes(image: Image.Image) -> list[zxingcpp.Barcode]:
    # The linear readers need about two pixels per module, and scan only rows and columns.
    scaled = _scale_image(image, _MAX_RETRY_PIXELS, _MAX_UPSCALE)
    variants = [scaled.filter(_UNSHARP_MASK)]
    if scaled.width > image.width:
        variants.append(scaled)
    if max(scaled.size) <= 4 * min(scaled.size):  # rotating a panorama multiplies its area
        source = min(image, scaled, key=lambda candidate: candidate.width)
        variants.append(source.rotate(45, Image.Resampling.BILINEAR, expand=True, fillcolor=255))
    formats = zxingcpp.BarcodeFormats(_LINEAR_FORMATS)
    results: list[zxingcpp.Barcode] = []
    for variant in variants:
        results += zxingcpp.read_barcodes(variant, formats, try_invert=False, return_errors=True)
    return results


def _scale_image(image: Image.Image, max_pixels: int, max_scale: float) -> Image.Image:
    area_scale = math.sqrt(max_pixels / (image.width * image.height))
    scale = min(max_scale, area_scale, _MAX_SIDE / max(image.size))
    size = max(int(image.width * scale), 1), max(int(image.height * scale), 1)
    resampling = Image.Resampling.BICUBIC if scale > 1 else Image.Resampling.BOX
    return image if size == image.size else image.resize(size, resampling)


def _convert_result(result: zxingcpp.Barcode) -> Barcode:
    text = result.text
    if result.symbology == BarcodeFormat.EANUPC:
        # For UPC-E, `text` is the expanded number, and `extra` has the printed one.
        extra = result.extra if isinstance(result.extra, dict) else {}
        gtin = normalize_gtin(text)
        return Barcode(extra.get("UPCE", text), gtin, bool(gtin))
    is_gs1 = result.content_type == zxingcpp.ContentType.GS1
    match = _GS1_GTIN.search(text) if is_gs1 else _DIGITAL_LINK_GTIN.fullmatch(text)
    if match:
        gtin = normalize_gtin(match[1])
        return Barcode(text, gtin, bool(gtin))
    gtin = normalize_gtin(text) if len(text) >= 12 else ""
    is_itf14 = result.symbology == BarcodeFormat.ITF and len(text) == GTIN_KEY_LENGTH
    return Barcode(text, gtin, is_itf14 and bool(gtin))

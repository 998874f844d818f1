import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from vkmn.inputs.image_files import is_visible_image
from vkmn.inputs.images import ImageReadError, read_image

RED, BLUE, WHITE, GRAY = (255, 0, 0), (0, 0, 255), (255, 255, 255), (128, 128, 128)


def encode_image(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def create_solid_image(mode, color, size=(32, 16)):
    return Image.new(mode, size, color)


def create_png_with_declared_size(width, height):
    data = bytearray(encode_image(create_solid_image("L", 0), "PNG"))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def encode_noise_image(format):
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    return encode_image(Image.fromarray(pixels), format)


IMAGE_CASES = {
    **{
        f: (encode_image(create_solid_image("RGB", RED), f), RED)
        for f in ["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP"]
    },
    "grayscale": (encode_image(create_solid_image("L", 128), "JPEG"), GRAY),
    "16-bit PNG": (encode_image(create_solid_image("I;16", 128 * 257), "PNG"), GRAY),
    "16-bit TIFF": (encode_image(create_solid_image("I;16B", 128 * 257), "TIFF"), GRAY),
    "float TIFF": (encode_image(create_solid_image("F", 0.5), "TIFF"), GRAY),
    "CMYK": (encode_image(create_solid_image("CMYK", (0, 255, 255, 0)), "JPEG"), RED),
    "LAB": (encode_image(create_solid_image("LAB", (255, 128, 128)), "TIFF"), WHITE),
    "transparent": (encode_image(create_solid_image("RGBA", (0, 0, 0, 0)), "PNG"), WHITE),
    "semitransparent grayscale": (encode_image(create_solid_image("LA", (0, 127)), "PNG"), GRAY),
    "transparent palette": (encode_image(create_solid_image("P", 0), "PNG", transparency=0), WHITE),
    "corrupt EXIF": (
        encode_image(create_solid_image("RGB", RED), "JPEG", exif=b"Exif\0\0nonsense"),
        RED,
    ),
    "animation": (
        encode_image(
            create_solid_image("RGB", RED),
            "GIF",
            save_all=True,
            append_images=[create_solid_image("RGB", BLUE)],
        ),
        RED,
    ),
    "PIL": (create_solid_image("L", 128), GRAY),
    "array": (np.asarray(create_solid_image("RGB", RED)), RED),
    "float array": (np.full((16, 32, 3), 0.5), GRAY),
    "float array just over 1": (np.full((16, 32, 3), 1.02), WHITE),
    "palette": (encode_image(create_solid_image("RGB", RED).quantize(), "PNG"), RED),
    "int array": (np.full((16, 32, 1), 128), GRAY),
}


@pytest.mark.parametrize("case", IMAGE_CASES)
def test_every_input_type_decodes_to_expected_color(case):
    source, color = IMAGE_CASES[case]
    image = read_image(source)
    assert (image.mode, image.size) == ("RGB", (32, 16))
    assert image.getpixel((5, 5)) == pytest.approx(color, abs=4)


def test_format_is_detected_from_content(tmp_path):
    path = tmp_path / "photo.JPG"
    path.write_bytes(IMAGE_CASES["PNG"][0])
    assert read_image(path).getpixel((0, 0)) == read_image(str(path)).getpixel((0, 0)) == RED


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIC"])
def test_exif_orientation_is_applied_once(format):
    image, exif = create_solid_image("RGB", RED, (128, 64)), Image.Exif()
    image.paste(BLUE, (64, 0, 128, 64))
    exif[274] = 6
    heic_path = Path(__file__).parent / "samples" / "turned.heic"  # the same image
    upright = read_image(heic_path if format == "HEIC" else encode_image(image, format, exif=exif))
    assert upright.size == read_image(upright).size == (64, 128)
    assert upright.getpixel((32, 10)) == pytest.approx(RED, abs=8)


def test_reduced_decoding_respects_min_side():
    source = encode_image(create_solid_image("RGB", RED, (1600, 800)), "JPEG")
    assert read_image(source, min_side=384).size == (800, 400)
    assert read_image(source, min_side=401).size == (1600, 800)


@pytest.mark.parametrize(
    ("size", "expected_size"), [((8704, 5760), (1088, 720)), ((30_000, 600), (30_000, 600))]
)
def test_large_image_and_panorama_decode_to_expected_size(size, expected_size):
    image = read_image(encode_image(create_solid_image("L", 128, size), "JPEG"), min_side=576)
    assert (image.size, image.getpixel((5, 5))) == (expected_size, GRAY)


INVALID_FILES = {
    "empty": (b"", "empty"),
    "text": (b"<html>Not found</html>", "not a supported image"),
    "truncated JPEG": (encode_noise_image("JPEG")[:1500], "truncated"),
    "truncated PNG": (encode_noise_image("PNG")[:1500], "truncated"),
    "over MAX_PIXELS": (
        create_png_with_declared_size(16_000, 16_000),
        "more than 250,000,000 pixels",
    ),
    "over Pillow's limit": (
        create_png_with_declared_size(90_000, 90_000),
        "more than 250,000,000 pixels",
    ),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_invalid_file_error_names_path_and_cause(tmp_path, case):
    data, cause = INVALID_FILES[case]
    (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(ImageReadError, match=rf"bad\.jpg: .*{cause}"):
        read_image(tmp_path / "bad.jpg")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("no such photo.jpg", "no such file"),
        (".", "directory"),
        ("https://photos.invalid/a.jpg", "not fetched"),
        (np.zeros((3, 16, 32)), "shape"),
        (np.zeros((0, 0, 3)), "no pixels"),
        (np.full((4, 4), -1.0), "Scale them"),
        (None, "NoneType"),
    ],
)
def test_invalid_source_error_names_cause(source, cause):
    with pytest.raises(ImageReadError, match=cause):
        read_image(source)


def create_tiff(bit_depth, channel_count, pixel_bytes):
    """Return an uncompressed 2 x 1 TIFF. Pillow writes neither 12-bit nor 16-bit RGB files."""
    tags = {256: 2, 257: 1, 258: bit_depth, 259: 1, 262: 1 if channel_count == 1 else 2}
    tags |= {273: 8 + 2 + 8 * 12 + 4, 277: channel_count, 279: len(pixel_bytes)}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + pixel_bytes


@pytest.mark.parametrize(
    ("source", "expected_color"),
    [
        (create_tiff(12, 1, b"\x80\x08\x00"), GRAY),
        (create_tiff(12, 1, b"\x20\x02\x00"), (32, 32, 32)),
        (create_tiff(16, 1, struct.pack("<2H", 2056, 4095)), GRAY),
        (create_tiff(16, 3, struct.pack("<6H", *[4095, 0, 0] * 2)), RED),
        (create_tiff(16, 3, struct.pack("<6H", *[128 * 257] * 6)), GRAY),
    ],
    ids=["packed", "packed and dark", "in 16 bits", "RGB in 16 bits", "full range"],
)
def test_12_bit_tiff_is_scaled_to_8_bits(source, expected_color):
    assert read_image(source).getpixel((0, 0)) == pytest.approx(expected_color, abs=1)


@pytest.mark.parametrize(
    "malformed_entry",
    [struct.pack(">HHII", 271, 2, 64, 60_000), struct.pack(">HHI4s", 282, 2, 4, b"abc\0")],
    ids=["invalid offset", "wrong type"],
)
def test_orientation_is_applied_despite_malformed_tag(malformed_entry):
    entries = sorted([malformed_entry, struct.pack(">HHIH2x", 274, 3, 1, 6)])
    exif = b"Exif\0\0MM\0*" + struct.pack(">IH", 8, 2) + b"".join(entries) + bytes(4)
    upright = read_image(encode_image(create_solid_image("RGB", RED), "JPEG", exif=exif))
    assert upright.size == read_image(upright).size == (16, 32)


SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def create_wide_gamut_profile():
    """Return `SRGB_PROFILE`, whose description is unchanged, with ProPhoto's primaries."""
    profile = bytearray(SRGB_PROFILE)
    for tag, xyz in [
        (b"rXYZ", (0.7977, 0.2880, 0)),
        (b"gXYZ", (0.1352, 0.7119, 0)),
        (b"bXYZ", (0.0313, 0.0001, 0.8249)),
    ]:
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize(("format", "mode"), [("JPEG", "RGB"), ("PNG", "RGBA"), ("TIFF", "RGB")])
def test_wide_gamut_color_is_converted_once(format, mode):
    source = create_solid_image("RGB", (170, 95, 55)).convert(mode)
    image = read_image(encode_image(source, format, icc_profile=create_wide_gamut_profile()))
    assert image.getpixel((5, 5)) == pytest.approx((221, 58, 36), abs=12)
    assert read_image(image).tobytes() == image.tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("profile", [None, SRGB_PROFILE, b"corrupt"], ids=["none", "sRGB", "bad"])
def test_srgb_or_untagged_pixels_are_unchanged(format, profile):
    noise = Image.open(io.BytesIO(encode_noise_image("PNG")))
    source = encode_image(noise, format, icc_profile=profile)
    assert read_image(source).tobytes() == Image.open(io.BytesIO(source)).tobytes()


def test_200_megapixel_jpeg_is_decoded():
    source = bytearray(encode_image(create_solid_image("L", 128), "JPEG"))
    # The decoder fills the blocks that the scan lacks.
    struct.pack_into(">HH", source, source.index(b"\xff\xc0") + 5, 12_288, 16_384)
    assert read_image(bytes(source), min_side=576).size == (2048, 1536)


@pytest.mark.parametrize("directory", ["@eaDir/a.jpg", "#recycle", "b/@__thumb", "__MACOSX"])
def test_thumbnail_and_recycle_directories_are_hidden(directory):
    assert not is_visible_image(Path(directory, "a.jpg"))
    assert is_visible_image(Path("@home/#1/a.jpg"))

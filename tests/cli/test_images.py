"""PNG and JPEG inputs. The oracle is Pillow."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from cli_models import from_text
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(0).integers(0, 256, (9, 14, 4), np.uint8)
MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def taking(shape="N,H,W,3", dtype="uint8"):
    return from_text(f"({dtype}[{shape}] x) => ({dtype}[{shape}] y) {{ y = Identity(x) }}")


def encoded(kind, mode="RGB", **options) -> bytes:
    file, image = io.BytesIO(), Image.fromarray(PIXELS)
    (image if "A" in mode else image.convert("RGB")).convert(mode).save(file, kind, **options)
    return file.getvalue()


def by_pillow(content, channels=3):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    return np.atleast_3d(image.convert(MODES[channels]))[None]


def read(ortlane, content, shape="N,H,W,3"):
    Path("photo").write_bytes(content)
    return ortlane.results(taking(shape), "-i", "photo")["y"]


def png(width, height, depth, colour, data, interlaced=0, extra=()) -> bytes:
    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    chunks = [b"IHDR" + header, *extra, b"IDAT" + zlib.compress(data), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        *((mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("P", {"transparency": 15}),
        ("P", {"bits": 8, "optimize": True}),
    ],
    ids=str,
)
def test_every_kind_of_png_gives_the_channels_of_the_port(ortlane, mode, options):
    content = encoded("PNG", mode, **options)
    for channels in MODES:
        got = read(ortlane, content, f"N,H,W,{channels}")
        np.testing.assert_array_equal(got, by_pillow(content, channels), strict=True)


def test_16_bits_are_scaled_and_gamma_is_not_applied(ortlane):
    row = b"\0" + struct.pack(">4H", 0, 257 * 7, 257 * 200 + 100, 65535)
    content = png(4, 1, 16, 0, row, extra=[b"gAMA" + struct.pack(">I", 100_000)])
    assert read(ortlane, content, "N,H,W,1").ravel().tolist() == [0, 7, 200, 255]


def test_an_interlaced_png(ortlane):
    content = png(2, 2, 8, 0, bytes([0, 10, 0, 20, 0, 30, 40]), interlaced=1)
    assert read(ortlane, content, "N,H,W,1").ravel().tolist() == [10, 20, 30, 40]


@pytest.mark.parametrize(
    ("mode", "options"),
    [("RGB", {}), ("RGB", {"progressive": True, "subsampling": 0}), ("L", {}), ("CMYK", {})],
    ids=str,
)
def test_every_kind_of_jpeg(ortlane, mode, options):
    content = encoded("JPEG", mode, **options)
    np.testing.assert_allclose(read(ortlane, content), by_pillow(content).astype(int), atol=1)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("kind", "order"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")])
def test_exif_turns_the_image(ortlane, kind, order, orientation):
    exif = Image.Exif()
    exif.endian = order
    exif.update({0x10F: "A maker", 0x112: orientation})
    content = encoded(kind, exif=exif)
    np.testing.assert_allclose(read(ortlane, content), by_pillow(content).astype(int), atol=1)


@pytest.mark.parametrize("exif", [b"", b"II*\0\xff\xff\xff\xff", b"MM\0*\0\0\0\x08\xff\xff\1\x12"])
def test_damaged_exif_is_ignored(ortlane, exif):
    got = read(ortlane, encoded("JPEG", exif=b"Exif\0\0" + exif))
    np.testing.assert_array_equal(got, read(ortlane, encoded("JPEG")))


def test_the_port_decides_the_axes(ortlane):
    content, rgb = encoded("PNG"), PIXELS[..., :3]
    planes = rgb.transpose(2, 0, 1)
    for shape, wanted in {"9,14,3": rgb, "3,H,W": planes, "1,3,9,14": planes[None]}.items():
        np.testing.assert_array_equal(read(ortlane, content, shape), wanted, strict=True)


@pytest.mark.parametrize("flags", [(), ("--max-batch", "4")])
def test_an_image_reaches_a_float_input_through_the_preprocessor(ortlane, flags):
    Path("a.png").write_bytes(encoded("PNG", "RGBA"))
    words = (taking("N,3,H,W", "float"), "-i", "x=a.png", *flags)
    assert "--preprocess x=image" in ortlane.error("run", *words)
    got = ortlane.results(*words, "--preprocess", "x=image:mean=0.5")["y"]
    np.testing.assert_allclose(got[0], PIXELS[..., :3].transpose(2, 0, 1) / 255 - 0.5, atol=1e-6)


def test_an_image_that_does_not_fit_is_refused(ortlane):
    Path("a.png").write_bytes(encoded("PNG"))
    assert "9 pixels high and 14 wide" in ortlane.error("run", taking("N,8,8,3"), "-i", "a.png")
    assert "Image preprocessor" in ortlane.error("run", taking("N,378"), "-i", "a.png")


def jpeg_that_claims(side):
    content = encoded("JPEG")
    size = content.index(b"\xff\xc0") + 5
    return content[:size] + struct.pack(">HH", side, side) + content[size + 4 :]


PNG, JPEG = encoded("PNG"), encoded("JPEG", quality=100)
BAD_IMAGES = {
    "empty": (b"", "empty"),
    "no pixels": (png(0, 0, 8, 0, b""), "PNG image is damaged"),
    "huge png": (png(2**31 - 1, 2**31 - 1, 8, 6, b""), "limit is 134217728 pixels"),
    "huge jpeg": (jpeg_that_claims(60_000), "limit is 134217728 pixels"),
    "hollow png": (png(11_000, 11_000, 8, 6, b"\0"), "PNG image is damaged"),
    "hollow jpeg": (jpeg_that_claims(11_000), "JPEG image is damaged"),
    "flipped bit": (PNG[:80] + bytes([PNG[80] ^ 1]) + PNG[81:], "PNG image is damaged"),
    "as text": (PNG.replace(b"\r\n", b"\n"), "PNG image is damaged"),
    **{f"png cut at {end}": (PNG[:end], "cut short") for end in (4, 30, 200, -5)},
    **{f"jpeg cut at {end}": (JPEG[:end], "JPEG") for end in (3, 100, -50)},
}


@pytest.mark.parametrize("case", BAD_IMAGES)
def test_a_bad_image_is_refused_with_the_cause(ortlane, case):
    content, cause = BAD_IMAGES[case]
    Path("x.png").write_bytes(content)
    message = ortlane.error("run", taking(), "-i", "x.png", timeout=20)
    assert message.startswith('error: Cannot read "x.png". ')
    assert cause in message


def test_a_file_becomes_boxes_in_its_own_pixels(ortlane):
    """The one anchor is the left half of the model's input, and its score is the mean red."""
    detector = from_text("""(float[1,3,8,8] x) => (float[1,5,1] y)
        <float[1,4,1] box = {2, 4, 4, 8}, int64[1] zero = {0}, int64[3] shape = {1, 3, 1}> {
        means = GlobalAveragePool(x)  colours = Reshape(means, shape)
        red = Gather<axis = 1>(colours, zero)  y = Concat<axis = 1>(box, red) }""")
    first = from_text("(float[1] a) => (float[1] b) { b = Neg(a) }", "first.onnx")
    np.save("a.npy", np.ones(1, np.float32))
    Image.new("RGB", (40, 20), (255, 0, 0)).save("photo.png")
    resizing = ("--preprocess", "x=image:size=8,8:fit=letterbox:fill=0")
    flags = (*resizing, "--postprocess", "y=boxes:max_detections=2", "--device", "cpu")
    for words in ([detector], [first, detector, "-i", "a=a.npy"]):
        found = ortlane.results(*words, "-i", "x=photo.png", *flags)
        assert found["y.boxes"].tolist() == [[[0, 0, 20, 20], [0, 0, 0, 0]]]
        assert found["y.scores"].tolist() == [[0.5, 0]]
    assert "--postprocess is left out" in str(ortlane("check", detector, *flags))
    assert "cannot follow --postprocess" in ortlane.error("bench", detector, *flags, status=2)

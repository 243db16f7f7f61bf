"""`Image` beside OpenCV's and Pillow's resizing, and `Boxes` beside NonMaxSuppression."""

import os

import cv2
import numpy as np
import ortlane
import PIL.Image
import pytest
from python_support import build, fails, oracle

DEVICE = "cuda" if os.environ.get("ORTLANE_REQUIRE_GPU") else "cpu"
PLANES = build("(float[n, 3, h, w] x) => (float[n, 3, h, w] y) { y = Abs(x) }")
SIZE = (48, 64)
FRAME_SIZES = [(1080, 1920), (333, 217), (96, 128), SIZE, (20, 31), (47, 65), (1, 1), (3, 500)]
NMS = build("""(float[1, a, 4] boxes, float[1, c, a] scores, int64[1] most, float[1] iou,
    float[1] least) => (int64[k, 3] chosen) {
    chosen = NonMaxSuppression<center_point_box = 1>(boxes, scores, most, iou, least) }""")


def resizing(graph=PLANES, image=None, **options):
    image = image or ortlane.Image(size=SIZE, fit="letterbox")
    return ortlane.Model(graph, device=DEVICE, preprocess={"x": image}, **options)


def frame_of(random, height, width, channels=3):
    return random.integers(0, 256, (height, width, channels), dtype=np.uint8)


def grey_levels(planes):
    return np.rint(planes[0].transpose(1, 2, 0) * 255).astype(int)


def fitted(frame, fit, resize, fill=114):
    """The frame at SIZE, and its scale and offset as x and y."""
    own, size = np.array(frame.shape[:2]), np.array(SIZE)
    ratio = {"stretch": size / own, "letterbox": min(size / own), "crop": max(size / own)}[fit]
    scaled = np.maximum(np.rint(own * ratio), 1).astype(int)
    pixels = resize(frame, tuple(scaled[::-1].tolist()))
    top, left = offset = np.trunc((size - scaled) / 2).astype(int)
    shown = pixels[max(-top, 0) :, max(-left, 0) :][: SIZE[0], : SIZE[1]]
    canvas = np.full((*SIZE, frame.shape[2]), fill, np.uint8)
    canvas[max(top, 0) :, max(left, 0) :][: len(shown), : shown.shape[1]] = shown
    return canvas, (scaled / own)[::-1], offset[::-1]


def by_nearest(frame, size):
    return cv2.resize(frame, size, interpolation=cv2.INTER_NEAREST)


def by_pillow(frame, size):
    return np.asarray(PIL.Image.fromarray(frame).resize(size, PIL.Image.Resampling.BILINEAR))


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize(
    ("settings", "resize", "limit"),
    [
        ({}, cv2.resize, 1),
        ({"sampling": "nearest"}, by_nearest, 0),
        ({"antialias": True}, by_pillow, 1),
    ],
    ids=["bilinear", "nearest", "antialias"],
)
def test_resizing_matches_opencv_and_pillow(random, fit, settings, resize, limit):
    model = resizing(image=ortlane.Image(size=SIZE, fit=fit, fill=7, **settings))
    assert [port.name for port in model.outputs] == ["y"]
    for height, width in [*FRAME_SIZES, *random.integers(2, 200, (12, 2))]:
        frame = frame_of(random, height, width)
        got = model.run({"x": frame[None]}, outputs=["y", "x.scale", "x.offset"])
        pixels, scale, offset = fitted(frame, fit, resize, fill=7)
        errors = grey_levels(got["y"]) - pixels
        assert np.abs(errors).max() <= limit, (height, width)
        np.testing.assert_allclose(got["x.scale"], [scale], rtol=1e-6)
        np.testing.assert_array_equal(got["x.offset"], [offset])


@pytest.mark.parametrize("channels", [1, 4])
def test_frames_may_have_any_channels(random, channels):
    graph = build("(float[n, c, h, w] x) => (float[n, c, h, w] y) { y = Abs(x) }")
    frame = frame_of(random, 100, 77, channels)
    got = resizing(graph, ortlane.Image(size=SIZE)).run({"x": frame[None]})
    wanted = cv2.resize(frame, SIZE[::-1]).reshape(*SIZE, channels)
    assert np.abs(grey_levels(got["y"]) - wanted).max() <= 1


def test_a_bad_frame_is_named_and_fails_alone(random):
    model = resizing(max_batch=2, max_delay=60)
    frames = [frame_of(random, 30, 90), frame_of(random, 70, 20)]
    first = model.submit({"x": frames[0][None]})
    for words, bad in {
        "no pixels": np.zeros((1, 0, 640, 3), np.uint8),
        "at most 65535 pixels on a side": np.zeros((1, 1, 70000, 3), np.uint8),
        "268435456 in all": np.zeros((1, 17000, 17000, 3), np.uint8),
        "Convert it to uint8": np.zeros((1, 8, 8, 3), np.float32),
        "Axis 3 must have size 3": np.zeros((1, 3, 8, 8), np.uint8),
        "Give it 4 dimensions": np.zeros(100, np.uint8),
    }.items():
        with fails("invalid_argument", words):
            model.run({"x": bad})
    second = model.submit({"x": frames[1][None]})
    for frame, future in zip(frames, (first, second), strict=True):
        wanted = fitted(frame, "letterbox", cv2.resize)[0]
        assert np.abs(grey_levels(future.result()["y"]) - wanted).max() <= 1
    assert model.stats()["batches"] == 1
    assert resizing().run({"x": np.zeros((0, 5, 5, 3), np.uint8)})["y"].shape == (0, 3, *SIZE)


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (ortlane.Image(fit="crop"), "fit has no effect without size"),
        (ortlane.Image(size=(48, 32)), "size has 32 where the input has 64"),
        (ortlane.Image(size=(0, 64)), "a height and a width"),
        (ortlane.Image(size=48), "a height and a width"),
        (ortlane.Image(size=SIZE, fit="pad"), "one of stretch, letterbox, crop"),
        (ortlane.Image(size=SIZE, fill=256), "from 0 to 255"),
        (ortlane.Image(size=SIZE, sampling="nearest", antialias=True), "needs bilinear"),
        ("image:mean=half", 'mean takes numbers, not "half"'),
    ],
)
def test_wrong_settings_of_an_image_are_refused(image, words):
    graph = build("(float[n, 3, 48, 64] x) => (float[n, 3, 48, 64] y) { y = Abs(x) }")
    with fails("invalid_argument", words):
        resizing(graph, image)


def test_models_of_a_pipeline_resize_one_input_each_in_its_own_way(random):
    second = build("(float[n, 3, h, w] x) => (float[n, 3, h, w] z) { z = Abs(x) }")
    models = [resizing(), resizing(second, ortlane.Image(size=SIZE, fit="crop"))]
    frame = frame_of(random, 200, 90)
    got = ortlane.Pipeline(models, max_batch=2).run({"x": frame[None]})
    for name, fit in {"y": "letterbox", "z": "crop"}.items():
        assert np.abs(grey_levels(got[name]) - fitted(frame, fit, cv2.resize)[0]).max() <= 1


def test_an_earlier_model_may_make_the_frames(random):
    invert = build("(uint8[n, h, w, 3] raw) => (uint8[n, h, w, 3] x) { x = BitwiseNot(raw) }")
    frame = frame_of(random, 200, 90)
    both = ortlane.Pipeline([ortlane.Model(invert, device=DEVICE), resizing()])
    wanted = fitted(~frame, "letterbox", cv2.resize)[0]
    assert np.abs(grey_levels(both.run({"raw": frame[None]})["y"]) - wanted).max() <= 1


def detector(boxes, dtype="float", **options):
    """Its output is its input."""
    graph = build(f"({dtype}[n, a, b] p) => ({dtype}[n, a, b] q) {{ q = Identity(p) }}")
    return ortlane.Model(graph, device=DEVICE, postprocess={"q": boxes}, **options)


def predictions_of(random, anchors, classes, images=1):
    """Crowded boxes, of which many have one score."""
    centres = random.uniform(0, 64, (images, 2, anchors))
    sizes = random.uniform(2, 24, (images, 2, anchors))
    scores = np.round(random.uniform(0, 1, (images, classes, anchors)) ** 3, 3)
    return np.concatenate([centres, sizes, scores], axis=1).astype(np.float32)


def expected_boxes(prediction, boxes):
    """One image's corners, scores and classes, by ONNX Runtime's NonMaxSuppression."""
    shapes, scores = prediction[:4].T.astype(np.float32), prediction[4:].astype(np.float32)
    best = scores.argmax(axis=0)
    if boxes.across_classes:
        scores = scores.max(axis=0, keepdims=True)
    elif boxes.best_class:
        scores = np.where(np.arange(len(scores))[:, None] == best, scores, np.float32(-np.inf))
    inputs = {
        "boxes": np.ascontiguousarray(shapes[None]),
        "scores": scores[None],
        "most": np.array([boxes.max_detections]),
        "iou": np.float32([boxes.iou_threshold]),
        "least": np.float32([boxes.score_threshold]),
    }
    _, labels, anchors = oracle(NMS, inputs)["chosen"].T
    order = np.lexsort([labels, anchors, -scores[labels, anchors]])[: boxes.max_detections]
    labels, anchors = labels[order], anchors[order]
    centres, halves = shapes[anchors, :2], shapes[anchors, 2:] / 2
    corners = np.concatenate([centres - halves, centres + halves], axis=1)
    return corners, scores[labels, anchors], best[anchors] if boxes.across_classes else labels


def assert_boxes(got, image, wanted, tolerance=0):
    count = got["q.count"][image]
    assert count == len(wanted[0])
    for name, values, blank in zip(("boxes", "scores", "classes"), wanted, (0, 0, -1), strict=True):
        np.testing.assert_allclose(got[f"q.{name}"][image, :count], values, rtol=0, atol=tolerance)
        assert (got[f"q.{name}"][image, count:] == blank).all()


@pytest.mark.parametrize(
    "boxes",
    [
        ortlane.Boxes(),
        ortlane.Boxes(best_class=True, max_detections=1000),
        ortlane.Boxes(across_classes=True, iou_threshold=0.2),
        ortlane.Boxes(score_threshold=-1, iou_threshold=0, max_detections=2000),
        ortlane.Boxes(score_threshold=0.9, iou_threshold=1, max_detections=1),
        ortlane.Boxes(score_threshold=1),
    ],
    ids=str,
)
@pytest.mark.parametrize(("dtype", "name"), [(np.float32, "float"), (np.float16, "float16")])
def test_boxes_are_those_of_non_max_suppression(random, boxes, dtype, name):
    model = detector(boxes, name)
    for anchors, classes in [(1, 1), (33, 2), (64, 1), (700, 5)]:
        predictions = predictions_of(random, anchors, classes, images=2).astype(dtype)
        got = model.run({"p": predictions})
        assert list(got) == ["q.boxes", "q.scores", "q.classes", "q.count"]
        for image, prediction in enumerate(predictions):
            assert_boxes(got, image, expected_boxes(prediction, boxes))


def test_no_candidate_is_dropped_however_many_there_are(random):
    """Only the worst of 42,000 stands apart."""
    boxes = ortlane.Boxes(score_threshold=-5)
    predictions = predictions_of(random, 8400, 5) - np.float32(0.5)
    predictions[0, :4] = 30
    predictions[0, :, 1234] = [500, 500, 9, 9, -9, -9, -4, -9, -9]
    got = detector(boxes).run({"p": predictions})
    assert_boxes(got, 0, expected_boxes(predictions[0], boxes))
    assert (got["q.count"][0], got["q.scores"][0, 5]) == (6, -4)


def test_odd_values_are_treated_as_onnx_runtime_treats_them(random):
    predictions = predictions_of(random, 300, 2)
    for odd in (np.nan, np.inf, -np.inf, 0, -3):
        predictions[random.uniform(size=predictions.shape) < 0.02] = odd
    boxes = ortlane.Boxes()
    with np.errstate(invalid="ignore"):
        wanted = expected_boxes(predictions[0], boxes)
    assert_boxes(detector(boxes).run({"p": predictions}), 0, wanted)
    assert detector(boxes).run({"p": predictions[:, :, :0]})["q.count"] == [0]


def test_yolov5_multiplies_the_scores_by_the_objectness(random):
    boxes = ortlane.Boxes(layout="yolov5", score_threshold=0.05)
    values = predictions_of(random, 500, 4)[0]
    got = detector(boxes).run({"p": values.T[None]})
    assert got["q.count"][0] > 20
    assert_boxes(got, 0, expected_boxes(np.vstack([values[:4], values[4] * values[5:]]), boxes))


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
def test_each_call_of_a_batch_gets_boxes_in_its_own_frames_pixels(random, fit):
    graph = build("""(float[n, 3, h, w] x, float[n, 6, 200] p) => (float[n, 6, 200] q) {
        q = Identity(p) }""")
    boxes, image = ortlane.Boxes(), ortlane.Image(size=SIZE, fit=fit)
    model = resizing(graph, image, postprocess={"q": boxes}, max_batch=3, max_delay=60)
    assert [port.name for port in model.intermediates] == ["x.scale", "x.offset", "q"]
    calls = [
        {"x": frame_of(random, *size)[None], "p": predictions_of(random, 200, 2)}
        for size in [(90, 300), (400, 100), (20, 30)]
    ]
    for call, future in zip(calls, [model.submit(call) for call in calls], strict=True):
        frame = call["x"][0]
        _, scale, offset = fitted(frame, fit, cv2.resize)
        corners, scores, classes = expected_boxes(call["p"][0], boxes)
        mapped = np.clip((corners.reshape(-1, 2) - offset) / scale, 0, frame.shape[1::-1])
        assert_boxes(future.result(), 0, (mapped.reshape(-1, 4), scores, classes), 1e-3)
    assert model.stats()["batches"] == 1


@pytest.mark.parametrize(
    ("shape", "postprocess", "words"),
    [
        ("1, 25200, 85", {"q": ortlane.Boxes()}, "25196 classes for 85 anchors"),
        ("1, 4, 100", {"q": ortlane.Boxes()}, "leaves no class"),
        ("1, 1000", {"q": ortlane.Boxes()}, r"takes \[batch,4\+classes,anchors\]"),
        ("1, 84, 100", {"q": ortlane.Boxes(iou_threshold=45)}, "from 0 to 1"),
        ("1, 84, 100", {"q": ortlane.Boxes(max_detections=0)}, "from 1 to 100000"),
        ("1, 84, 100", {"q": "masks"}, 'no postprocessor "masks"'),
        ("1, 84, 100", {"y": ortlane.Boxes()}, 'no output "y"'),
    ],
)
def test_what_boxes_cannot_take_is_refused(shape, postprocess, words):
    graph = build(f"(float[{shape}] p) => (float[{shape}] q) {{ q = Neg(p) }}")
    with fails("invalid_argument", words):
        ortlane.Model(graph, device=DEVICE, postprocess=postprocess)

"""Unchanged third-party programs give the same output after the patch. See requirements.txt."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


def need(package):
    """Without importing it, since the programs run in processes of their own."""
    if importlib.util.find_spec(package) is None:
        message = f"{package} is missing. Install {Path(__file__).with_name('requirements.txt')}."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)


def test_rapidocr_reads_the_same_text(bench):
    need("rapidocr")
    import ocr_pages

    # `measure` fails unless ortlane served each of the three models on every page.
    sides = [ocr_pages.measure("cpu", patched, pages=6, timeout=240) for patched in (False, True)]
    stock, patched = ([page["text"] for page in side["pages"]] for side in sides)
    assert patched == stock
    assert [len(page) for page in patched] == [len(page) for page in ocr_pages.PAGES]
    assert "Invoice" in patched[0][0]


def test_fastembed_gives_the_same_embeddings():
    need("fastembed")
    from huggingface_hub import snapshot_download

    folder = snapshot_download(
        "Xenova/all-MiniLM-L6-v2", allow_patterns=["*.json", "onnx/model.onnx"]
    )
    script = Path(__file__).with_name("embed_texts.py")
    stock, patched = (
        json.loads(subprocess.check_output([sys.executable, script, side, folder], timeout=240))
        for side in ("stock", "patched")
    )
    assert np.shape(stock["vectors"]) == (10, 384)
    np.testing.assert_allclose(patched["vectors"], stock["vectors"], atol=1e-6)
    assert stock["served"] == 0 and patched["served"] >= 7

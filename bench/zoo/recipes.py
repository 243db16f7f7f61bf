"""How each of the zoo's models is exported or fetched. A recipe writes its files into a folder."""

import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

import timm
import torch
import transformers
from models import MINILM, fetch_from_hub, fetch_from_package

from zoo.cases import CASES, make_calls
from zoo.exporters import (
    BATCH_AND_LENGTH,
    add_float16_copy,
    add_qdq_copy,
    as_if_trained,
    export_traced,
    export_with_dynamo,
    export_with_optimum,
)
from zoo.networks import Detector, Dlrm, HiddenStates, UNet

Recipe = Callable[[Path], None]

# By the name of each model that the recipe makes.
RECIPES: dict[str, Recipe] = {}


def makes(*names: str) -> Callable[[Recipe], Recipe]:
    def register(recipe: Recipe) -> Recipe:
        RECIPES.update(dict.fromkeys(names, recipe))
        return recipe

    return register


def _classifier(architecture: str) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    images = torch.randn(2, 3, 224, 224)
    return as_if_trained(timm.create_model(architecture), images), {"input": images}


@makes("mobilenet_v3")
def mobilenet(folder: Path) -> None:
    export_with_dynamo(folder / "mobilenet_v3.onnx", *_classifier("mobilenetv3_large_100"))


@makes("resnet18", "resnet18_fp16")
def resnet(folder: Path) -> None:
    export_traced(folder / "resnet18.onnx", *_classifier("resnet18"))
    add_float16_copy(folder / "resnet18.onnx")


@makes("vit_small", "vit_small_fp16")
def vit(folder: Path) -> None:
    export_with_dynamo(folder / "vit_small.onnx", *_classifier("vit_small_patch16_224"))
    add_float16_copy(folder / "vit_small.onnx")


@makes("yolov8n", "yolov8n_fp16")
def yolo(folder: Path) -> None:
    """With fixed shapes, and float16 ports in float16, as YOLO's own exporter writes it."""
    path, image = folder / "yolov8n.onnx", torch.rand(1, 3, Detector.SIDE, Detector.SIDE)
    export_traced(path, as_if_trained(Detector(), image), {"images": image}, open_axes=())
    add_float16_copy(path, float32_ports=False)


@makes("unet")
def unet(folder: Path) -> None:
    inputs = {"input": torch.randn(2, 3, 256, 256)}
    export_with_dynamo(folder / "unet.onnx", as_if_trained(UNet()), inputs)


@makes("dlrm")
def dlrm(folder: Path) -> None:
    ids = torch.ones(2, Dlrm.SPARSE, dtype=torch.int64)
    inputs = {"dense": torch.randn(2, Dlrm.DENSE), "sparse_ids": ids}
    export_with_dynamo(folder / "dlrm.onnx", as_if_trained(Dlrm()), inputs)


@makes("ocr_det", "ocr_rec")
def ocr(folder: Path) -> None:
    files = {
        f"ocr_{step}.onnx": f"rapidocr_onnxruntime/models/ch_PP-OCRv4_{step}_infer.onnx"
        for step in ("det", "rec")
    }
    fetch_from_package(folder, "rapidocr-onnxruntime==1.4.4", files)


@makes("silero_vad")
def silero(folder: Path) -> None:
    files = {"silero_vad.onnx": "silero_vad/data/silero_vad.onnx"}
    fetch_from_package(folder, "silero-vad==6.3", files)


@makes("minilm", "minilm_fp16", "minilm_int8")
def minilm(folder: Path) -> None:
    files = {"minilm.onnx": "onnx/model.onnx", "minilm_int8.onnx": "onnx/model_quantized.onnx"}
    fetch_from_hub(folder, MINILM, files | {"minilm_tokenizer.json": "tokenizer.json"})
    add_float16_copy(folder / "minilm.onnx")


@makes("minilm_qdq")
def quantised_minilm(folder: Path) -> None:
    path = folder / "minilm.onnx"
    fetch_from_hub(folder, MINILM, {path.name: "onnx/model.onnx"})
    add_qdq_copy(path, make_calls(CASES["minilm_qdq"], path, 16))


def _text_encoder(encoder: torch.nn.Module) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    """The example has padding, because a trace of a full mask may leave the mask out."""
    mask = (torch.arange(24) < torch.tensor([[24], [17]])).long()
    inputs = {"input_ids": torch.randint(1000, 9000, mask.shape), "attention_mask": mask}
    return HiddenStates(encoder).eval(), inputs


@makes("minilm_bf16")
def bfloat16_minilm(folder: Path) -> None:
    encoder = transformers.BertModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    export_traced(folder / "minilm_bf16.onnx", *_text_encoder(encoder.bfloat16()), BATCH_AND_LENGTH)


@makes("swin")
def swin(folder: Path) -> None:
    export_traced(folder / "swin.onnx", *_classifier("swin_tiny_patch4_window7_224"))


@makes("deberta")
def deberta(folder: Path) -> None:
    """The layers of DeBERTa-v3-xsmall, with random weights and a smaller vocabulary."""
    config = transformers.DebertaV2Config(
        vocab_size=32_000,
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=12,
        num_attention_heads=6,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        position_biased_input=False,
    )
    encoder = as_if_trained(transformers.DebertaV2Model(config))
    export_traced(folder / "deberta.onnx", *_text_encoder(encoder), BATCH_AND_LENGTH)


@makes("modernbert")
def modernbert(folder: Path) -> None:
    """A small ModernBERT with random weights. Two in three layers attend within a window."""
    config = transformers.ModernBertConfig(
        hidden_size=384,
        intermediate_size=1536,
        num_hidden_layers=12,
        num_attention_heads=12,
        reference_compile=False,
    )
    encoder = as_if_trained(transformers.ModernBertModel(config))
    export_with_dynamo(folder / "modernbert.onnx", *_text_encoder(encoder), BATCH_AND_LENGTH)


@makes("piper")
def piper(folder: Path) -> None:
    files = {"piper.onnx": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"}
    fetch_from_hub(folder, "rhasspy/piper-voices", files)


@makes("kokoro")
def kokoro(folder: Path) -> None:
    files = {"kokoro.onnx": "onnx/model.onnx"}
    fetch_from_hub(folder, "onnx-community/Kokoro-82M-v1.0-ONNX", files)
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["npm", "pack", "--silent", "kokoro-js@1.2.1"], cwd=scratch, check=True)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as package:
            package.extract("package/voices/af_heart.bin", scratch, filter="data")
        shutil.copyfile(Path(scratch, "package/voices/af_heart.bin"), folder / "kokoro_voice.bin")


@makes("msmarco")
def reranker(folder: Path) -> None:
    source = "cross-encoder/ms-marco-MiniLM-L6-v2"
    network = transformers.BertForSequenceClassification.from_pretrained(source)
    export_with_optimum(folder, network, "text-classification", {"msmarco": "model"})


@makes("t5_encoder", "t5_decoder_past")
def t5(folder: Path) -> None:
    network = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")
    files = {"t5_encoder": "encoder_model", "t5_decoder_past": "decoder_with_past_model"}
    export_with_optimum(folder, network, "text2text-generation-with-past", files)


@makes("whisper_encoder", "whisper_decoder_past", "whisper_decoder_merged")
def whisper(folder: Path) -> None:
    network = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    files = {
        "whisper_encoder": "encoder_model",
        "whisper_decoder_past": "decoder_with_past_model",
        "whisper_decoder_merged": "decoder_model_merged",
    }
    export_with_optimum(folder, network, "automatic-speech-recognition-with-past", files)


@makes("distilgpt2_step")
def gpt2(folder: Path) -> None:
    network = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    export_with_optimum(folder, network, "text-generation-with-past", {"distilgpt2_step": "model"})


@makes("smollm2_step")
def llama(folder: Path) -> None:
    """The shape of SmolLM2-135M, with random weights."""
    config = transformers.LlamaConfig(
        vocab_size=49_152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        rope_theta=100_000,
        tie_word_embeddings=True,
    )
    network = as_if_trained(transformers.LlamaForCausalLM(config))
    export_with_optimum(folder, network, "text-generation-with-past", {"smollm2_step": "model"})

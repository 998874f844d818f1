"""Tiny random encoders with the real architectures, so that fast tests run the real code."""

import json
import shutil
import string

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from vkmn.linking.visual.recognizer_config import Route
from vkmn.reasoning.operators import Operator
from vkmn.record_reader.lexical_features import INTENT_KEY, OPERATOR_KEY, RELEVANCE_KEY

HIDDEN_SIZE = 16
_TRANSFORMER_CONFIG = {
    "hidden_size": HIDDEN_SIZE,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
_VISION_CONFIG = _TRANSFORMER_CONFIG | {"image_size": 32, "patch_size": 8, "initializer_range": 0.3}
_WORDS = ["what", "who", "is", "this", "made", "mug", "yes", "no", "red", "blue", "photo", "of"]
_LETTERS = string.ascii_lowercase + string.digits
_VOCABULARY = [
    *["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[DEC]", "</s>", "?", *_WORDS, *_LETTERS],
    *(f"##{letter}" for letter in _LETTERS),
]


def create_image(seed):
    noise = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(noise).resize((64, 48))


def write_encoders(directory):
    """Write the four encoders into `directory`, and return their `input.encoders` setting."""
    import transformers as t

    torch.manual_seed(0)
    text_config = _TRANSFORMER_CONFIG | {"vocab_size": len(_VOCABULARY), "initializer_range": 0.3}
    blip_text_config = text_config | {
        "bos_token_id": 4,
        "sep_token_id": 3,
        "encoder_hidden_size": HIDDEN_SIZE,
    }
    blip = t.BlipForQuestionAnswering(
        t.BlipConfig(text_config=blip_text_config, vision_config=_VISION_CONFIG)
    )
    with torch.no_grad():
        for name, parameter in blip.named_parameters():
            if name.endswith("bias"):  # zeros would hide a bias that is dropped
                parameter.normal_(std=0.1)
        blip.text_decoder.cls.predictions.bias[3] = 3  # favors [SEP], so that decoding terminates
    siglip = t.SiglipModel(t.SiglipConfig(text_config=text_config, vision_config=_VISION_CONFIG))
    bert = t.BertModel(t.BertConfig(**text_config))
    mpnet = t.MPNetModel(t.MPNetConfig(**text_config))
    encoders = {"blip": blip, "siglip": siglip, "text": bert, "paraphrases": mpnet}
    for name, model in encoders.items():
        model.save_pretrained(directory / name)
        _create_tokenizer().save(str(directory / name / "tokenizer.json"))
        preprocessor_config = {
            "size": {"height": 32},
            "image_mean": [0.5] * 3,
            "image_std": [0.5] * 3,
        }
        (directory / name / "preprocessor_config.json").write_text(json.dumps(preprocessor_config))
    return {name: {"name": str(directory / name)} for name in encoders}


def write_reader(directory):
    """Write a cross-encoder and a reader into `directory`, and return the reader's directory.

    Biases select each head's first class, and make every cell relevant. Every name without
    reference images matches every image, because random encoders would reject names at random.
    """
    import transformers as t

    from vkmn.reasoning.labels import HEADS
    from vkmn.record_reader.network import ReaderNetwork

    torch.manual_seed(0)
    config = t.XLMRobertaConfig(
        **_TRANSFORMER_CONFIG
        | {"num_hidden_layers": 3},  # so that the middle layer is not the last
        vocab_size=len(_VOCABULARY),
        initializer_range=0.3,
        max_position_embeddings=256,
        pad_token_id=0,
        num_labels=1,
    )
    cross_encoder = t.XLMRobertaForSequenceClassification(config)
    heads = ReaderNetwork(cross_encoder).heads
    with torch.no_grad():
        cross_encoder.classifier.out_proj.bias.fill_(4)
        for name in HEADS:
            heads[name].bias[0] = 6
    encoder_directory, reader_directory = directory / "cross_encoder", directory / "reader"
    cross_encoder.save_pretrained(encoder_directory)
    _create_tokenizer().save(str(encoder_directory / "tokenizer.json"))
    reader_directory.mkdir()
    weights = {f"network.heads.{name}:value": value for name, value in heads.state_dict().items()}
    safetensors.torch.save_file(weights, reader_directory / "reader.safetensors")
    lexical = {RELEVANCE_KEY: torch.randn(64), OPERATOR_KEY: torch.randn(64, len(Operator))}
    lexical[INTENT_KEY] = torch.tensor([[1.0, 0, 0, 0, 0]] * 8)
    safetensors.torch.save_file(lexical, reader_directory / "lexical.safetensors")
    safetensors.torch.save_file({}, reader_directory / "matcher.safetensors")
    linking = dict.fromkeys(["blip_weight", "margin_weight", "verified_margin_weight"], 0)
    linking |= {"min_margin": -500, "bias": 12, "verified_bias": 12}
    manifest = {"encoder": {"name": str(encoder_directory)}, "linking": linking}
    manifest["addressing"] = {"cost_penalty": 0}  # scripted logits decide between price and cost
    (reader_directory / "reader.json").write_text(json.dumps(manifest))
    _write_recognizer(directory / "dinov2", reader_directory / "recognizer.json")
    return reader_directory


def _write_recognizer(encoder_directory, config_path):
    """Write a recognizer with only a negative bias, which matches only identical images."""
    import transformers as t

    t.Dinov2Model(t.Dinov2Config(**_VISION_CONFIG)).save_pretrained(encoder_directory)
    preprocessor_config = {"crop_size": {"height": 32, "width": 32}}
    preprocessor_config |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (encoder_directory / "preprocessor_config.json").write_text(json.dumps(preprocessor_config))
    config = {"encoder": {"name": str(encoder_directory)}}
    config["weights"] = {route: {"bias": -6} for route in Route}
    config_path.write_text(json.dumps(config))


def _create_tokenizer():
    vocabulary = {token: index for index, token in enumerate(_VOCABULARY)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.add_special_tokens(_VOCABULARY[:6])
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def write_resnet(directory):
    import transformers as t

    torch.manual_seed(0)
    config = t.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1, 1, 1, 1])
    t.ResNetModel(config).save_pretrained(directory)
    preprocessor_config = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessor_config))
    return directory


def copy_as_format_1(model_directory, output_directory):
    """Copy a model or an export as format 1 stored it: without a reader or its setting."""
    shutil.copytree(model_directory, output_directory, ignore=shutil.ignore_patterns("reader"))
    manifest = json.loads((output_directory / "model.json").read_bytes())
    del manifest["input"]["reader"]
    (output_directory / "model.json").write_text(json.dumps(manifest | {"format": 1}))
    return output_directory

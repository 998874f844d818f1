import os
import threading

import model_fixtures
import numpy as np
import pytest
import torch

from vkmn import VkmnError
from vkmn.encoders.embedding_cache import to_float32
from vkmn.encoders.features import serialize_question_features
from vkmn.encoders.pretrained_encoder import CachedImageDecoder
from vkmn.encoders.sentence import SentenceEncoder
from vkmn.encoders.siglip import Siglip
from vkmn.inputs.questions import Question
from vkmn.runtime.backend_factory import create_backend
from vkmn.runtime.hub import ModelSource
from vkmn.runtime.torch_backend import TorchBackend
from vkmn.utils.cache import DiskCache, compute_digest

QUESTIONS = [Question("what is this?"), Question("who made this mug?")]


def test_siglip_matches_transformers(encoders):
    from transformers import SiglipModel

    siglip = encoders.siglip
    pixels = (
        torch.tensor(siglip.preprocess_image(model_fixtures.create_image(0)) / 127.5 - 1)
        .float()
        .permute(0, 3, 1, 2)
    )
    tokens = torch.tensor(siglip.tokenize(["a photo of a mug"])[0])
    with torch.no_grad():
        reference = SiglipModel.from_pretrained(siglip.directory)(tokens, pixels)
    regions = siglip.encode_image(model_fixtures.create_image(0))
    assert regions[0] == pytest.approx(reference.image_embeds[0].numpy(), abs=1e-5)
    assert siglip.encode_texts(["mug"]) == pytest.approx(reference.text_embeds.numpy(), abs=1e-5)
    assert len(np.unique(regions.round(4), axis=0)) == 10


def test_cuda_defaults_to_mixed_precision(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.current_device", lambda: 0)
    monkeypatch.setattr("vkmn.runtime.devices.get_device_error", lambda _: "")
    assert [create_backend({}, "cuda", p).precision for p in ("auto", "float32")] == [
        "mixed",
        "float32",
    ]


def test_mixed_precision_affects_only_compute_bound_stages_and_changes_fingerprint(encoders):
    backend = TorchBackend(encoders.statistics.layer_data, "cpu", is_mixed=True)
    siglip = Siglip(ModelSource(name=str(encoders.siglip.directory)), backend)
    sentence_encoder = SentenceEncoder(
        ModelSource(name=str(encoders.sentence_encoder.directory)), backend
    )
    mixed = siglip.encode_image(model_fixtures.create_image(0))
    expected = encoders.siglip.encode_image(model_fixtures.create_image(0))
    assert mixed.dtype == np.float32
    assert 1e-6 < np.abs(mixed - expected).max() < 0.01
    assert siglip.fingerprint != encoders.siglip.fingerprint
    assert (
        sentence_encoder.encode_texts(["mug"]) == encoders.sentence_encoder.encode_texts(["mug"])
    ).all()


def test_text_embedding_is_independent_of_batch(encoders):
    texts = ["mug", "who made this blue mug " * 8, "red mug", "what is this"]
    unbatched = np.concatenate(
        [encoders.sentence_encoder.encode_texts([sentence_encoder]) for sentence_encoder in texts]
    )
    assert encoders.sentence_encoder.encode_texts(texts) == pytest.approx(unbatched, abs=1e-5)


def test_int8_approximates_float32(load_tiny_model):
    expected, quantized = (
        load_tiny_model(precision=precision).preprocessor.encoders.extract_features(
            model_fixtures.create_image(40), QUESTIONS
        )[1]
        for precision in ("float32", "auto")
    )
    assert (expected.region_embeddings * quantized.region_embeddings).sum(1).min() > 0.99
    assert np.corrcoef(expected.blip_output.state, quantized.blip_output.state)[0, 1] > 0.98
    assert quantized.text_embeddings == pytest.approx(expected.text_embeddings, abs=1e-4)


def test_decoder_cache_is_keyed_by_file_content(tmp_path):
    decoder, path = CachedImageDecoder(32), tmp_path / "camera.bmp"
    model_fixtures.create_image(0).save(path)
    decoded, original_stat = decoder.decode_and_hash_image(path), path.stat()
    assert decoder.decode_and_hash_image(path.read_bytes()) is decoded
    model_fixtures.create_image(1).save(path)
    os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert (
        decoder.decode_and_hash_image(path)[1].tobytes() == model_fixtures.create_image(1).tobytes()
    )
    path.write_bytes(b"not an image")
    with pytest.raises(VkmnError, match=r"camera\.bmp"):
        decoder.decode_and_hash_image(path)


def test_image_is_encoded_once_for_all_questions(encoders, monkeypatch):
    calls, encode_image = [], encoders.blip.encode_image
    monkeypatch.setattr(
        encoders.blip, "encode_image", lambda image: calls.append(1) or encode_image(image)
    )
    encoders.extract_features(model_fixtures.create_image(0), QUESTIONS * 6)
    encoders.extract_features(model_fixtures.create_image(0), QUESTIONS)
    assert len(calls) == 1
    encoders.extract_features(model_fixtures.create_image(1), QUESTIONS)
    assert len(calls) == 2


def test_cached_features_equal_uncached_features(load_tiny_model, monkeypatch):
    uncached_features = load_tiny_model().preprocessor.encoders.extract_features(
        model_fixtures.create_image(5), QUESTIONS
    )
    first, second = load_tiny_model().preprocessor.encoders, load_tiny_model().preprocessor.encoders
    first.enable_feature_cache()
    second.enable_feature_cache()
    first.extract_features(model_fixtures.create_image(5), QUESTIONS)
    monkeypatch.setattr(second.backend, "load_stage", lambda *_: pytest.fail("an encoder was run"))
    for expected, cached in zip(
        uncached_features,
        second.extract_features(model_fixtures.create_image(5), QUESTIONS),
        strict=True,
    ):
        assert serialize_question_features(
            cached.blip_output, cached.text_embeddings
        ) == serialize_question_features(expected.blip_output, expected.text_embeddings)
        assert np.array_equal(cached.patch_features, expected.patch_features)
        assert np.array_equal(cached.region_embeddings, expected.region_embeddings)


def test_cache_file_is_readable_only_by_owner():
    cache = DiskCache("private")
    cache.get_or_compute([b"new"], lambda _: [b"text"])
    assert cache.path.stat().st_mode & 0o777 == 0o600
    cache.path.chmod(0o644)
    assert cache.get_or_compute([b"new"], list) == [b"text"]
    assert cache.path.stat().st_mode & 0o777 == 0o600


def test_to_float32_preserves_every_float16_value():
    float16_values = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 8)[:, :7]
    np.testing.assert_array_equal(to_float32(float16_values), float16_values.astype(np.float32))


def test_corrupt_cache_is_rebuilt():
    cache, keys = DiskCache("damaged"), [compute_digest("a"), compute_digest("b")]
    cache.get_or_compute(keys, lambda indices: [b"old"] * len(indices))
    cache.path.write_bytes(b"not a database" * 100)
    assert cache.get_or_compute(keys, lambda indices: [b"new"] * len(indices)) == [b"new", b"new"]
    assert cache.get_or_compute(keys, lambda _: pytest.fail("not stored")) == [b"new", b"new"]


def test_corrupt_graph_is_rebuilt(load_tiny_model, monkeypatch, tmp_path):
    monkeypatch.setenv("VKMN_CACHE", str(tmp_path))
    expected = load_tiny_model(
        precision="auto"
    ).preprocessor.encoders.sentence_encoder.encode_texts(["mug"])
    for graph_path in tmp_path.glob("graphs/*/graph.bin"):
        graph_path.write_bytes(b"truncated")
    assert load_tiny_model(precision="auto").preprocessor.encoders.sentence_encoder.encode_texts(
        ["mug"]
    ) == pytest.approx(expected)


def test_failed_conversion_removes_partial_output(monkeypatch, tmp_path):
    from vkmn.runtime import openvino_backend

    def raise_disk_full(_, output_path):
        output_path.parent.mkdir()
        output_path.write_text("half")
        raise OSError(28, "No space left")

    monkeypatch.setenv("VKMN_CACHE", str(tmp_path))
    monkeypatch.setattr(openvino_backend, "convert_in_subprocess", raise_disk_full)
    with pytest.raises(VkmnError, match="No space left"):
        openvino_backend.load_graph("any", None)
    assert list(tmp_path.glob("graphs/*/*")) == []


def test_unknown_device_is_rejected(load_tiny_model):
    with pytest.raises(VkmnError, match=r"no device 'tpu' here\. Use auto"):
        load_tiny_model(device="tpu")


def test_download_failure_raises_one_line_error(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(
        VkmnError, match="Could not download the model nobody/nothing"
    ) as error_info:
        ModelSource(name="nobody/nothing").resolve_directory()
    assert "\n" not in str(error_info.value)


def test_incomplete_model_directory_is_rejected(tmp_path):
    with pytest.raises(VkmnError, match=r"has no config\.json"):
        ModelSource(name=str(tmp_path)).resolve_directory()


def test_close_releases_threads_and_graphs(encoders, tmp_path):
    threads_before = set(threading.enumerate())
    model_fixtures.create_image(1).save(next_path := tmp_path / "next.png")
    encoders.image_contexts.schedule_prefetch(next_path)
    expected = encoders.encode_regions(model_fixtures.create_image(0))
    assert set(threading.enumerate()) - threads_before
    encoders.close()
    encoders.close()
    assert not set(threading.enumerate()) - threads_before
    assert not encoders.siglip.loaded_stages
    np.testing.assert_array_equal(encoders.encode_regions(model_fixtures.create_image(0)), expected)

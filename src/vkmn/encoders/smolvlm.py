"""SmolVLM, which captions an image or answers a question about the text in it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from tokenizers import Tokenizer

from vkmn.encoders.pretrained_encoder import decode_and_hash_image, resize_to_square
from vkmn.inputs.images import ImageInput
from vkmn.runtime.devices import get_fastest_float_dtype, select_device
from vkmn.runtime.hub import IMAGE_MODEL_FILES, TEXT_MODEL_FILES, ModelSource
from vkmn.utils.cache import DiskCache, compute_digest

SMOLVLM = ModelSource(
    name="HuggingFaceTB/SmolVLM-256M-Instruct", revision="d039ab0d4b9311b617e8ffec1d06c8464364aeb3"
)

# The model's `AutoProcessor` requires torchvision, and splits an image into up to 17 tiles. This is
# its chat template for the whole image as one tile. A smaller tile is faster, but the captions then
# omit objects and hallucinate others.
_IMAGE_SIZE = 512
_IMAGE_TOKENS = f"<fake_token_around_image><global-img>{'<image>' * 64}<fake_token_around_image>"
_CAPTION_PROMPT = "Write a short caption for this photo."
_CHAT_TEMPLATE = f"<|im_start|>User:{_IMAGE_TOKENS}{{}}<end_of_utterance>\nAssistant:"
_STOP_TOKENS = ("<end_of_utterance>", ".")
_MAX_NEW_TOKENS = 32


class Captioner:
    """Image -> caption. The model loads on the first cache miss."""

    def __init__(self, device: str = "auto") -> None:
        self.device = select_device(device)
        self.dtype = get_fastest_float_dtype(self.device)
        fingerprint = compute_digest(
            SMOLVLM.cache_key,
            _CHAT_TEMPLATE.format(_CAPTION_PROMPT),
            f"{_IMAGE_SIZE} {_MAX_NEW_TOKENS} {self.dtype}",
        )
        self._cache = DiskCache(f"captions-{fingerprint.hex()}")

    def __call__(self, image_input: ImageInput) -> str:
        key, image = decode_and_hash_image(image_input, _IMAGE_SIZE)
        return self._cache.get_or_compute(
            [key], lambda _: [self.generate_reply(image, _CAPTION_PROMPT).encode()]
        )[0].decode()

    def download_weights(self) -> Path:
        return SMOLVLM.resolve_directory(files=sorted({*TEXT_MODEL_FILES, *IMAGE_MODEL_FILES}))

    @torch.inference_mode()
    def generate_reply(self, image: Image.Image, prompt: str, is_sentence: bool = True) -> str:
        """Return the greedy reply to `prompt`. With `is_sentence`, stop at the first period."""
        tokenizer, normalize_pixels, model = self._components
        pixels = normalize_pixels(torch.tensor(resize_to_square(image, _IMAGE_SIZE)))[None]
        prompt_ids = tokenizer.encode(_CHAT_TEMPLATE.format(prompt), add_special_tokens=False).ids
        stop_token_ids = [tokenizer.token_to_id(token) for token in _STOP_TOKENS[: 1 + is_sentence]]
        (tokens,) = model.generate(
            input_ids=torch.tensor([prompt_ids], device=self.device),
            pixel_values=pixels.to(self.device, self.dtype),
            max_new_tokens=_MAX_NEW_TOKENS,
            do_sample=False,
            eos_token_id=stop_token_ids,
            pad_token_id=stop_token_ids[0],
        )
        return " ".join(tokenizer.decode(tokens[len(prompt_ids) :].tolist()).split())

    @cached_property
    def _components(self) -> tuple[Any, Any, Any]:
        directory = self.download_weights()
        # Imported lazily: transformers takes seconds to import, and a cache hit does not need it.
        from transformers import Idefics3ForConditionalGeneration

        from vkmn.runtime.stage import PixelNormalizer, load_pretrained_model

        model = load_pretrained_model(Idefics3ForConditionalGeneration, directory).to(self.device)
        # Buffers stay float32, because the rotary position frequencies need the precision.
        for parameter in model.parameters():
            parameter.data = parameter.data.to(self.dtype)
        return (
            Tokenizer.from_file(str(directory / "tokenizer.json")),
            PixelNormalizer(directory),
            model,
        )

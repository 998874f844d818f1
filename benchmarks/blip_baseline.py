"""The baseline: stock Salesforce/blip-vqa-base through transformers, as in its model card."""

import torch
from PIL import Image

from vkmn.models.settings import load_preset
from vkmn.runtime.telemetry import disable_telemetry


class StockBlip:
    def __init__(self, dtype=torch.float32):
        from transformers import BlipForQuestionAnswering, BlipProcessor

        name, revision = load_preset("default").input.encoders.blip.model_dump().values()
        disable_telemetry()
        self.processor = BlipProcessor.from_pretrained(name, revision=revision)
        self.model = BlipForQuestionAnswering.from_pretrained(name, revision=revision, dtype=dtype)

    def ask(self, image_path, question):
        inputs = self.processor(
            Image.open(image_path).convert("RGB"), question, return_tensors="pt"
        )
        tokens = self.model.generate(**inputs.to(self.model.dtype), max_new_tokens=20)
        return self.processor.decode(tokens[0], skip_special_tokens=True)

    def ask_batch(self, image_paths, questions):
        """Answer `questions[i]` about `image_paths[i]`."""
        images_by_path = {path: Image.open(path).convert("RGB") for path in set(image_paths)}
        images = [images_by_path[path] for path in image_paths]
        inputs = self.processor(images, questions, padding=True, return_tensors="pt")
        tokens = self.model.generate(**inputs.to(self.model.dtype), max_new_tokens=20)
        return self.processor.batch_decode(tokens, skip_special_tokens=True)

    def cache_last_image(self):
        """Reuse the last image's encoding and cross-attention inputs. Do not use when timing."""
        _memoize_last_call(self.model.vision_model)
        for layer in self.model.text_encoder.encoder.layer:
            _memoize_last_call(layer.crossattention.self.key)
            _memoize_last_call(layer.crossattention.self.value)


def _memoize_last_call(module):
    original_forward, last_call = module.forward, {}

    def forward(*inputs, **options):
        tensor = inputs[0] if inputs else options["pixel_values"]
        if not (last_call and torch.equal(last_call["input"], tensor)):
            last_call.update(input=tensor, output=original_forward(*inputs, **options))
        return last_call["output"]

    module.forward = forward

"""DINOv2 embeddings, which distinguish instances of the same object class."""

from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from vkmn.encoders.pretrained_encoder import PretrainedEncoder
from vkmn.runtime.backend import Array, StageSpec

if TYPE_CHECKING:
    from vkmn.runtime.stage import Stage


def _build_image_stage(directory: Path) -> Stage:
    from vkmn.encoders.stages.dinov2 import Dinov2Stage

    return Dinov2Stage(directory)


_STAGE = StageSpec(
    "dinov2_stages.InstanceStage", "InstanceStage.onnx", ("pixels",), _build_image_stage
)


class Dinov2(PretrainedEncoder):
    stages = (_STAGE,)
    export_name = "dinov2"
    has_text_input = False

    def encode_image(self, image: Image.Image) -> Array:
        """Return unit vectors (1 + patch_count, D): the class token, then the patches by row."""
        return self.get_stage(_STAGE)(self.preprocess_image(image))[0]

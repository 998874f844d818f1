"""Discovery of the pretrained encoders that a preprocessor of any preset uses."""

from vkmn.encoders.pretrained_encoder import PretrainedEncoder
from vkmn.encoders.resnet import Resnet


def find_encoders(preprocessor: object) -> list[PretrainedEncoder | Resnet]:
    """Return the encoders among the attributes of `preprocessor`, and among their attributes."""
    containers = [preprocessor, *vars(preprocessor).values()]
    attributes = (
        attribute
        for container in containers
        for attribute in getattr(container, "__dict__", {}).values()
    )
    return list(
        dict.fromkeys(
            attribute
            for attribute in attributes
            if isinstance(attribute, PretrainedEncoder | Resnet)
        )
    )


def load_all_stages(preprocessor: object) -> None:
    """Load every stage now. Otherwise each loads only when a cache miss requires it."""
    for encoder in find_encoders(preprocessor):
        if isinstance(encoder, PretrainedEncoder):
            for stage in encoder.stages:
                encoder.get_stage(stage)

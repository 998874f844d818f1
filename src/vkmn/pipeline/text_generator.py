"""The lazily loaded vision-language model that selects among scene text candidates."""

import logging
import os
from functools import cached_property
from typing import TYPE_CHECKING

from threadpoolctl import ThreadpoolController

if TYPE_CHECKING:
    from PIL.Image import Image

    from vkmn.encoders.smolvlm import Captioner

logger = logging.getLogger(__name__)


class TextGenerator:
    def __init__(self, device: str, thread_pools: ThreadpoolController) -> None:
        self._device, self._thread_pools = device, thread_pools

    def generate_reply(self, image: Image, prompt: str) -> str:
        with self._thread_pools.limit(limits=os.process_cpu_count()):
            return self._captioner.generate_reply(image, prompt, is_sentence=False)

    def download_weights(self) -> None:
        self._captioner.download_weights()

    @cached_property
    def _captioner(self) -> Captioner:
        from vkmn.encoders.smolvlm import Captioner  # imports PyTorch

        logger.info("Loading the text generator on %s", self._device)
        return Captioner(self._device)

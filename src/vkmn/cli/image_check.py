"""The reference image check of `vkmn kb teach`, which never downloads a model."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from vkmn.inputs.images import ImageInput
from vkmn.knowledge.reference_images import get_filename, load_reference_images
from vkmn.knowledge.store import KnowledgeBase
from vkmn.pipeline.reference_image_check import ReferenceImageCheck, sample_images
from vkmn.utils.progress import show_spinner


def check_reference_images(
    knowledge_base: KnowledgeBase,
    name_or_id: str,
    images: Sequence[ImageInput],
    model: str,
    device: str,
) -> list[str]:
    """Return warnings about teaching `images` as `name_or_id`. A model error becomes a warning."""
    things = knowledge_base.find_things(name_or_id, limit=2)
    check = ReferenceImageCheck(name_or_id, things)
    if len(things) > 1 or not check.is_needed(
        [knowledge_base]
    ):  # `teach` rejects an ambiguous name
        return []
    sample = sample_images(images)
    named_images = list(zip(map(get_filename, sample), load_reference_images(sample), strict=True))
    try:
        with (
            show_spinner("Comparing with other things"),
            _disable_downloads(),
            ExitStack() as stack,
        ):
            from vkmn.pipeline.answerer import Answerer

            answerer = Answerer(model, knowledge_base.path, bundled_facts=False, device=device)
            stack.enter_context(answerer.knowledge)
            warnings = check.collect_warnings(named_images, answerer.identify)
    except Exception as error:  # the inference libraries share no error type
        return [f"the photos were not compared with other things: {_describe_error(error, model)}"]
    if len(sample) < len(images):
        warnings.append(f"{len(sample)} of {len(images):,} photos were compared with other things.")
    return warnings


@contextmanager
def _disable_downloads() -> Iterator[None]:
    # The environment variable is read only when huggingface_hub is first imported.
    from huggingface_hub import constants

    was_offline, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        yield
    finally:
        constants.HF_HUB_OFFLINE = was_offline


def _describe_error(error: Exception, model: str) -> str:
    from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled

    if isinstance(error.__cause__, LocalEntryNotFoundError | OfflineModeIsEnabled):
        return f"the model is not downloaded. Run: vkmn prepare --model {model}"
    return str(error) or type(error).__name__

"""The entry point of `vkmn train`: from data sets to a model directory."""

from importlib.metadata import version

from vkmn.datasets import shared_photos
from vkmn.evaluation import check_labeled
from vkmn.inputs.images import ImageReadError
from vkmn.models.settings import MlbSettings
from vkmn.training.fine_tuning import FineTuner
from vkmn.training.paper import PaperTrainer
from vkmn.training.run import LogCallback, TrainingRun
from vkmn.utils import distributed
from vkmn.utils.cache import compute_digest


def train_model(run: TrainingRun, log: LogCallback) -> list[ImageReadError]:
    """Train and save a model, reporting to `log`. Return the errors of the skipped images."""
    log = log if distributed.is_main_process() else lambda _: None
    all_datasets = [*run.datasets, *filter(None, [run.validation])]
    for dataset in all_datasets:
        check_labeled(dataset)
    trainer_class = PaperTrainer if isinstance(run.settings.input, MlbSettings) else FineTuner
    trainer = trainer_class(run, log)
    digests = [(d.path.name, compute_digest(repr(d.examples)).hex()) for d in all_datasets]
    record = {"vkmn": version("vkmn"), "data": digests[: len(run.datasets)], **trainer.metadata}
    plan = record | {"all data": digests, "settings": run.settings.model_dump()}
    distributed.check_equal_across_processes(plan, "their questions, facts, settings or precision")
    distributed.run_on_main_process(lambda: run.reserve_output_directory(plan))
    if run.validation and (overlap := shared_photos(run.datasets, run.validation)):
        log(
            f"Warning: {len(overlap):,} training photos are also in "
            f"{run.validation.path.name} ({', '.join(overlap[:5])}), so its score will be too high."
        )
    image_errors: list[ImageReadError] = []

    def record_skipped_image(error: ImageReadError) -> None:
        image_errors.append(error)
        log(f"Skipped: {error}")

    trainer.train_and_save(record, record_skipped_image)
    distributed.run_on_main_process(run.delete_checkpoints)
    return image_errors

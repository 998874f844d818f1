"""Rebuild the bundled record reader from the training files of the data directory.

    python scripts/train_record_reader.py DATA_DIRECTORY

It trains the cross-encoder, the linear model and the column matcher, and then calibrates them on
held-out questions. Each result is kept in --run-directory, so an interrupted run resumes. Delete a
file there to train that model again.

The cross-encoder takes about 3 s a step on one core. To train it on a GPU machine, run with
--cross-encoder-only there, and copy reader.safetensors into the run directory here.
"""

import argparse
import shutil
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy
import safetensors.torch
import torch
from record_reader.adapters import build_trainable_network, get_trained_parameters
from record_reader.batching import Collator
from record_reader.generator import ExampleGenerator
from record_reader.training import train_network

import vkmn
from vkmn.bundled import BUNDLED_DIRECTORY
from vkmn.runtime.weight_keys import WeightsFile, convert_to_attribute_paths, convert_to_stored_keys

# Other imports are local, since the cross-encoder alone needs few of vkmn's dependencies.
if TYPE_CHECKING:
    from vkmn.encoders.feature_extractor import FeatureExtractor
    from vkmn.runtime.backend import Array
    from vkmn.runtime.hub import ModelSource

ENCODER_NAME = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
ENCODER_REVISION = "1427fd652930e4ba29e8149678df786c240d8825"
MATCHER_EXAMPLE_COUNT, MATCHER_NEGATIVE_COUNT = 26_000, 8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--learning-rate", type=float, default=8e-4)
    parser.add_argument("--initial-weights", type=Path, help="a reader.safetensors to continue")
    parser.add_argument("--encoder-directory", type=Path, help="a local copy of the encoder")
    parser.add_argument("--cross-encoder-only", action="store_true")
    run_directory = Path(__file__).parents[1] / "runs" / "record_reader"
    parser.add_argument("--run-directory", type=Path, default=run_directory)
    parser.add_argument("--out", type=Path, default=BUNDLED_DIRECTORY / "reader")
    return parser.parse_args()


def get_encoder() -> ModelSource:
    from vkmn.runtime.hub import ModelSource

    return ModelSource(name=ENCODER_NAME, revision=ENCODER_REVISION)


@cache
def load_relation_encoders() -> FeatureExtractor:
    from vkmn.models.preprocessing.open_vocabulary import OpenVocabularyPreprocessor

    preprocessor = vkmn.load("fast", device="cpu").preprocessor
    assert isinstance(preprocessor, OpenVocabularyPreprocessor)
    return preprocessor.encoders


def build_cross_encoder_weights(arguments: argparse.Namespace) -> dict[str, Array]:
    torch.manual_seed(0)
    encoder_directory = arguments.encoder_directory or get_encoder().resolve_directory()
    network = build_trainable_network(encoder_directory)
    if arguments.initial_weights:
        initial_weights = safetensors.torch.load_file(arguments.initial_weights)
        initial_weights = convert_to_attribute_paths(initial_weights, WeightsFile.READER)
        for name, parameter in get_trained_parameters(network).items():
            parameter.copy_(initial_weights[name])
    network.to("cuda" if torch.cuda.is_available() else "cpu")
    generators = [ExampleGenerator(arguments.data, validation) for validation in (False, True)]
    checkpoint_path = arguments.run_directory / "checkpoint.pt"
    train_network(network, generators, Collator(encoder_directory), arguments, checkpoint_path)
    weights = {name: p.half().cpu().numpy() for name, p in get_trained_parameters(network).items()}
    return convert_to_stored_keys(weights, WeightsFile.READER)


def build_lexical_weights(arguments: argparse.Namespace) -> dict[str, Array]:
    from record_reader.lexical import train_lexical_model

    return train_lexical_model(ExampleGenerator(arguments.data, negative_count=5))


def build_matcher_weights(arguments: argparse.Namespace) -> dict[str, Array]:
    from record_reader.embedded import embed_examples, is_english, sample_distinct_examples
    from record_reader.matcher import train_matcher

    generator = ExampleGenerator(arguments.data, False, MATCHER_NEGATIVE_COUNT, removal_rate=0)
    examples = sample_distinct_examples(generator, MATCHER_EXAMPLE_COUNT, is_english)
    return train_matcher(embed_examples(examples, load_relation_encoders().relation_embeddings))


def main() -> None:
    arguments = parse_arguments()
    arguments.run_directory.mkdir(parents=True, exist_ok=True)
    builders = {
        "reader.safetensors": build_cross_encoder_weights,
        "lexical.safetensors": build_lexical_weights,
        "matcher.safetensors": build_matcher_weights,
    }
    for name, build_weights in builders.items():
        if not (path := arguments.run_directory / name).exists():
            path.write_bytes(safetensors.numpy.save(build_weights(arguments)))
        if arguments.cross_encoder_only:
            return
    from record_reader.calibration import calibrate_reader

    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in builders:
        shutil.copy(arguments.run_directory / name, arguments.out)
    calibrate_reader(arguments.data, arguments.out, get_encoder(), load_relation_encoders())


if __name__ == "__main__":
    main()

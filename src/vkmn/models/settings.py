"""Model settings. A preset is a JSON file of these, and each ablation overrides one field."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from vkmn.bundled import BUNDLED_DIRECTORY
from vkmn.encoders.feature_extractor import EncoderSettings
from vkmn.record_reader.reader import DEFAULT_READER
from vkmn.retrieval.config import RetrievalConfig
from vkmn.retrieval.subgraph_hashing import Ranking
from vkmn.runtime.hub import ModelSource
from vkmn.utils.errors import VkmnError

Activation = Literal["tanh", "sigmoid"]

PRESETS = {path.stem: path for path in sorted((BUNDLED_DIRECTORY / "presets").glob("*.json"))}
Dropout = Annotated[float, Field(ge=0, lt=1)]


class _FrozenSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ProposerSettings(_FrozenSettings):
    hidden: PositiveInt = 768
    width: PositiveInt = 256
    attention_width: PositiveInt = 96
    dropout: Dropout = 0.2
    image_dropout: Dropout = 0.3
    proposal_count: PositiveInt = 12
    secondary_proposal_count: NonNegativeInt = 5  # proposals that are added to BLIP's
    # Added to each proposal's probability, so that the other features can still raise it.
    min_proposal_probability: PositiveFloat = 0.003


class OpenVocabularySettings(_FrozenSettings):
    """A text encoder as Φ, the slot scorer g, and open-vocabulary answers.

    BLIP proposes the answers if `encoders.blip` is set, and otherwise the proposer does.
    """

    kind: Literal["open"] = "open"
    encoders: EncoderSettings
    proposer: ProposerSettings = ProposerSettings()
    retrieval: RetrievalConfig = RetrievalConfig()
    reader: str = DEFAULT_READER  # or a directory, relative to the model's
    # For ablations: g alone, or only the paper's q·Ak and o.
    terms: Literal["both", "g", "paper"] = "both"
    state_width: PositiveInt = 768  # of the hidden state that u is projected from
    fit_width: PositiveInt = 160  # the slot scorer's hidden size
    fit_dropout: Dropout = 0.4  # the slot scorer's dropout on text embeddings
    # The fraction of entries whose Φ is zeroed at each training step. It keeps the network from
    # memorizing the training relations, so that it relies on match features, as it must for new
    # facts.
    entry_dropout: Dropout = 0.7


class MlbSettings(_FrozenSettings):
    """The paper's input module, a lookup table as Φ, sub-graph hashing and a fixed vocabulary."""

    kind: Literal["mlb"] = "mlb"
    backbone: ModelSource
    image_side: Annotated[int, Field(ge=32)] = 448
    channels: PositiveInt = 2048  # the backbone's output channels; set by training
    # Whether to apply a ReLU and a square root to the features, which helps on small data sets. MLB
    # uses the activations before the backbone's last ReLU.
    rectify: bool = False
    image_dropout: Dropout = 0.5
    question_length: PositiveInt = 26
    word_width: PositiveInt = 620
    words: ModelSource | None = None  # a model whose word embeddings initialize the LSTM's
    glimpses: PositiveInt = 2
    answers: PositiveInt = 2000
    entries: Literal["transe", "words"] = "transe"  # Φ
    learn_entries: bool = False
    slots: PositiveInt = 8  # in each block
    ranking: Ranking = "specific"
    captions: bool = False  # whether retrieval also matches an image caption


class NetworkSettings(_FrozenSettings):
    width: PositiveInt  # of t, u, q and Ψ
    entry_width: PositiveInt  # of Φ
    blocks: Literal[0, 1, 3, 6]  # no memory; (s, r) → t alone; triple replication; all of BLOCKS
    activation: Activation = "tanh"
    blind: bool = False
    softmax: Literal["all", "block"] = "all"  # one softmax over all slots, or one per block
    shared_address: bool = False  # whether the blocks share A
    dropout: Dropout = 0.5


class DecisionConfig(_FrozenSettings):
    """The thresholds between an answer from the image, one from facts, and `unknown`."""

    # Above this attention on the image slot, the answer comes from the image. Otherwise a weakly
    # matching fact would outscore an uncertain proposal, and be cited for a wrong answer. Bundled
    # facts are general, so they need a stronger match than user facts.
    max_image_attention_for_user_fact: float = 0.45
    max_image_attention_for_bundled_fact: float = 0.2
    # User facts override `unknown` if their attention exceeds this fraction of its probability.
    abstention_override_ratio: float = 0.25
    min_image_attention: float = 0.1  # a lower bound, also if the memory has no image slot
    min_citation_ratio: float = 0.25  # a cited fact's attention relative to the highest


class TrainingSettings(_FrozenSettings):
    epochs: PositiveInt
    batch_size: PositiveInt
    optimiser: Literal["adamw", "rmsprop"]
    learning_rate: PositiveFloat
    # `cosine` warms up, then decays to 0 once per snapshot. `exponential` is MLB's schedule.
    schedule: Literal["cosine", "exponential"]
    snapshots: PositiveInt = 1
    # If set, training ends after this many epochs without a better validation score, and keeps the
    # best epoch's weights.
    patience: PositiveInt | None = None
    weight_decay: NonNegativeFloat = 0
    mixed_precision: bool = False  # bfloat16, on devices that accelerate it
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _validate_snapshots(self) -> Self:
        if self.snapshots > 1 and (self.schedule != "cosine" or self.epochs % self.snapshots):
            raise ValueError(
                f"snapshots={self.snapshots} needs the cosine schedule and a multiple of "
                f"{self.snapshots} epochs"
            )
        return self


class ModelSettings(_FrozenSettings):
    input: Annotated[OpenVocabularySettings | MlbSettings, Field(discriminator="kind")]
    network: NetworkSettings
    training: TrainingSettings
    decision: DecisionConfig = DecisionConfig()

    @model_validator(mode="after")
    def _validate_compatibility(self) -> Self:
        network = self.network
        if isinstance(self.input, MlbSettings):
            if network.blocks > 3:
                raise ValueError(f"an mlb model takes 0, 1 or 3 blocks, not {network.blocks}")
            if network.width % self.input.glimpses:
                raise ValueError(
                    f"network.width={network.width} must be a multiple of "
                    f"input.glimpses={self.input.glimpses}"
                )
        elif network.blind or network.softmax == "block" or not network.blocks:
            raise ValueError(
                "an open-vocabulary model needs network.blind=false, network.softmax=all "
                "and network.blocks above 0"
            )
        return self

    def apply_overrides(self, overrides: Iterable[str]) -> Self:
        """Return a validated copy with `overrides`, such as `network.width=256`, applied."""
        values = self.model_dump()
        for override in overrides:
            name, _, text = override.partition("=")
            *sections, field_name = name.strip().split(".")
            section: Any = values
            for section_name in sections:
                section = section.get(section_name) if isinstance(section, dict) else None
            if not isinstance(section, dict) or field_name not in section:
                raise VkmnError(f"There is no setting {name!r}. Write it like network.width=256.")
            section[field_name] = text
            with suppress(ValueError):
                section[field_name] = json.loads(text)
        try:
            return self.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"])) or "the settings"
            raise VkmnError(
                f"Cannot use {location}: {first_error['msg']}. Give another value."
            ) from error


def load_preset(name: str) -> ModelSettings:
    if name not in PRESETS:
        raise VkmnError(f"There is no preset {name!r}. Use {', '.join(PRESETS)}.")
    return ModelSettings.model_validate_json(PRESETS[name].read_bytes())

"""The proposer: MLB attention over frozen SigLIP features, which scores an answer vocabulary.

It is the input module of `fast`, adds secondary proposals to BLIP's in `default`, and is the part
that fine-tuning trains on a user's answers. In shapes, B is the number of questions, A of answers
and R of SigLIP regions. M is the text encoder's embedding size, and D is SigLIP's.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from vkmn.encoders.encoder_statistics import EncoderStatistics
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.siglip import GRID_SIZE
from vkmn.inputs.text import normalize_text
from vkmn.models.memory.output import ModelOutput
from vkmn.models.preprocessing.batch import Batch
from vkmn.models.preprocessing.proposal_generator import (
    FIRST_ANSWER_INDEX,
    ProposalGenerator,
    build_answer_indices,
    compute_answer_scores,
)
from vkmn.models.settings import ProposerSettings
from vkmn.runtime.backend import Array
from vkmn.runtime.torch_modules import create_inference_function

_GLIMPSE_COUNT = 2
# The first three scale unit vectors to about unit variance. The last speeds up the biases'
# learning.
_TEXT_SCALE, _REGION_SCALE, _PHI_SCALE, _BIAS_SCALE = 14, 40, 3, 5
_U_BIAS_OFFSET = 0.5  # so that q = t ⊙ u depends on the question from the first step


class ProposerOutput(NamedTuple):
    """The proposer's outputs. `compute_answer_scores` combines the first three into logits."""

    answer_logits: Tensor  # (B, A) from `Proposer.answer_table`
    text_query: Tensor  # (B, M)
    siglip_query: Tensor  # (B, D)
    attention: Tensor  # (B, GRID_SIZE, GRID_SIZE)


class Proposer(nn.Module):
    """Call `bind_encoders` before use, because the encoders provide the answer embeddings."""

    def __init__(
        self, settings: ProposerSettings, answers: Sequence[str], statistics: EncoderStatistics
    ) -> None:
        super().__init__()
        self.settings, self.answers, self.statistics = settings, list(answers), statistics
        self.answer_indices = build_answer_indices(answers)
        text_dim, image_dim = statistics.text_to_siglip_projection[:-1].shape
        # Stored as `ProposerAssets.siglip_text_embeddings`.
        self.precomputed_siglip_embeddings: Array = np.zeros((0, image_dim), np.float16)
        hidden_size = settings.hidden
        width = settings.width
        attention_width = settings.attention_width
        self.dropout, self.image_dropout = map(
            nn.Dropout, (settings.dropout, settings.image_dropout)
        )
        self.question_encoder = nn.Sequential(
            nn.Dropout(settings.dropout / 2),
            nn.Linear(text_dim, hidden_size),
            nn.GELU(),
            self.dropout,
        )
        self.missing_patches_embedding = nn.Parameter(torch.zeros(hidden_size))
        self.t, self.gates = nn.Linear(hidden_size, 2 * width), nn.Linear(hidden_size, 4)
        self.attention_query = nn.Linear(hidden_size, attention_width)
        self.patch_projection = nn.Linear(image_dim, attention_width)
        self.position_embeddings = nn.Parameter(torch.zeros(GRID_SIZE**2, attention_width))
        self.glimpse_scorer = nn.Linear(attention_width, _GLIMPSE_COUNT)
        self.region_projection = nn.Linear(image_dim + 3, width)
        self.glimpse_projection = nn.Linear(_GLIMPSE_COUNT * (image_dim + attention_width), width)
        self.residual_mlp = nn.Sequential(
            nn.Linear(width, 2 * width), nn.GELU(), self.dropout, nn.Linear(2 * width, width)
        )
        self.text_projection = nn.Linear(width, text_dim, bias=False)
        # The last column holds the biases.
        self.answer_table = nn.Parameter(torch.zeros(FIRST_ANSWER_INDEX + len(answers), width + 1))
        # (2, D) the mean and standard deviation of each channel over the training images.
        self.region_mean_std, self.patch_mean_std = (
            nn.Buffer(torch.stack([torch.zeros(image_dim), torch.ones(image_dim)]))
            for _ in range(2)
        )
        self.mean_image_embedding = _create_nonpersistent_buffer(
            torch.tensor(statistics.mean_image_embedding)
        )
        self.text_to_siglip_projection = _create_nonpersistent_buffer(
            torch.tensor(statistics.text_to_siglip_projection[:-1])
        )
        self.answer_text_embeddings = _create_nonpersistent_buffer(torch.zeros(0))
        self.answer_siglip_embeddings = _create_nonpersistent_buffer(torch.zeros(0))

    def bind_encoders(self, encoders: FeatureExtractor) -> Self:
        device = self.answer_table.device
        run_proposer = create_inference_function(self.forward_single, device)
        self.proposal_generator = ProposalGenerator(
            self.answers,
            self.precomputed_siglip_embeddings,
            encoders,
            run_proposer,
            self.settings.proposal_count,
        )
        self.answer_text_embeddings, self.answer_siglip_embeddings = (
            torch.from_numpy(embeddings).to(device)
            for embeddings in self.proposal_generator.answer_embeddings
        )
        self.precomputed_siglip_embeddings = encoders.siglip_text_embeddings(
            list(self.answer_indices)
        ).astype(np.float16)
        return self

    def copy_with_answers(self, answers: Sequence[str]) -> Proposer:
        """Return a copy whose vocabulary includes `answers`, with their spelling."""
        spellings = {normalize_text(answer): answer for answer in [*self.answers, *answers]}
        extended = Proposer(self.settings, list(spellings.values()), self.statistics)
        weights = self.state_dict()
        added_count = len(extended.answer_table) - len(self.answer_table)
        weights["answer_table"] = nn.functional.pad(weights["answer_table"], (0, 0, 0, added_count))
        extended.load_state_dict(weights)
        return extended.to(self.answer_table.device).bind_encoders(self.proposal_generator.encoders)

    def update_feature_statistics(
        self, region_embeddings: Tensor, patch_features: Tensor, momentum: float = 1
    ) -> None:
        """Move the channel statistics toward those of N images by the fraction `momentum`.

        `region_embeddings` is (N, R, D) and `patch_features` is (N, GRID_SIZE², D). Images of a
        narrow domain vary little relative to their offset from COCO's mean. Unless that offset is
        removed, dropout noise exceeds the variation.
        """
        region_embeddings = (
            region_embeddings[:, 0].to(self.mean_image_embedding) - self.mean_image_embedding
        ) * _REGION_SCALE
        for mean_std, samples in (
            (self.region_mean_std, region_embeddings),
            (self.patch_mean_std, patch_features.flatten(0, 1)),
        ):
            std, mean = torch.std_mean(samples.to(mean_std), 0, correction=0)
            mean_std.lerp_(torch.stack([mean, std]), momentum)

    def forward(self, batch: Batch) -> ModelOutput:
        """Return a `ModelOutput` for the training loop. Its slot fields are placeholders."""
        features, no_slots = batch.features, batch.values.float()
        output = self._compute_output(features["meaning"], features["scene"], features.get("cells"))
        logits = compute_answer_scores(
            *output[:3], self.answer_text_embeddings, self.answer_siglip_embeddings
        ).float()
        return ModelOutput(
            logits.log_softmax(1), no_slots, no_slots, output.attention, batch.proposed
        )

    def forward_single(
        self, question: Tensor, regions: Tensor, patches: Tensor
    ) -> tuple[Tensor, ...]:
        """Return the fields of `ProposerOutput` for one question, without the batch axis."""
        return tuple(
            output[0]
            for output in self._compute_output(question[None], regions[None], patches[None])
        )

    def _compute_output(
        self, question: Tensor, regions: Tensor, patches: Tensor | None = None
    ) -> ProposerOutput:
        """Fuse the question and the image by equation 1, q = t ⊙ u, and project q to the outputs.

        `question` is (B, M), `regions` is (B, R, D) with the whole image first, and `patches` is
        (B, GRID_SIZE², D). A question whose image is unavailable trains on the regions of a proxy
        image, with `patches=None`.
        """
        h = self.question_encoder(question * _TEXT_SCALE)
        h = h + self.missing_patches_embedding if patches is None else h
        global_gate, region_gate, inverse_temperature, question_gate = (
            self.gates(h).float().split(1, 1)
        )
        regions = (regions - self.mean_image_embedding) * _REGION_SCALE
        similarities = torch.einsum(
            "bd,brd->br", question @ self.text_to_siglip_projection, regions
        ).float()
        attended_region = torch.einsum(
            "br,brd->bd", (similarities * inverse_temperature).softmax(1), regions
        )
        similarity_features = (
            torch.stack([similarities[:, 0], similarities.amax(1), similarities.mean(1)], 1) / 2
        )
        global_embedding = (regions[:, 0] - self.region_mean_std[0]) / self.region_mean_std[1]
        u = self.region_projection(
            torch.cat([self.image_dropout(global_embedding), similarity_features], 1)
        )
        attention = h.new_zeros(len(h), GRID_SIZE, GRID_SIZE)
        if patches is not None:
            # In the autocast dtype, and in place: the patches take most of a step's memory.
            patches = (
                patches.to(u.dtype, copy=True)
                .sub_(self.patch_mean_std[0])
                .div_(self.patch_mean_std[1])
            )
            keys = (self.patch_projection(patches) + self.position_embeddings.to(u.dtype)).tanh()
            weights = (
                self.glimpse_scorer(keys * self.attention_query(h).tanh()[:, None])
                .softmax(1)
                .transpose(1, 2)
            )
            glimpses = [
                self.image_dropout((weights @ patches).flatten(1)),
                (weights @ keys).flatten(1),
            ]
            u = u + self.glimpse_projection(torch.cat(glimpses, 1))
            attention = weights.mean(1).view_as(attention)
        t, question_term = self.t(h).chunk(2, 1)
        q = t.tanh() * (u + _U_BIAS_OFFSET).tanh() + question_term  # equation 1, plus a skip term
        q = q + self.residual_mlp(q)
        softplus = nn.functional.softplus
        siglip_query = (
            softplus(global_gate + 1) * regions[:, 0] + softplus(region_gate) * attended_region
        )
        text_query = _PHI_SCALE * self.text_projection(q) + 10 * (question_gate + 0.5) * question
        answer_logits = nn.functional.pad(q, (0, 1), value=_BIAS_SCALE) @ self.answer_table.T
        return ProposerOutput(
            answer_logits, text_query, siglip_query * (0.3 if patches is None else 0.6), attention
        )


def _create_nonpersistent_buffer(value: Tensor) -> Tensor:
    return nn.Buffer(value, persistent=False)

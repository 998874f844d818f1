"""The paper's input module: an LSTM, and MLB attention over the image (Kim et al. 2017)."""

import torch
from torch import Tensor, nn

from vkmn.models.preprocessing.vocabulary import PADDING_INDEX
from vkmn.models.settings import MlbSettings, NetworkSettings

# Initializes u near tanh(0.7) instead of 0, so that q = t ⊙ u depends on the question from the
# first step. Otherwise q would be t times noise.
_U_BIAS_OFFSET = 0.7


def _create_projection(input_width: int, width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Dropout(dropout), nn.Linear(input_width, width), nn.Tanh())


class MlbInputModule(nn.Module):
    """Computes t and u. In the paper W is 2,400, and the attention and each glimpse are 1,200."""

    def __init__(
        self, vocabulary_size: int, settings: MlbSettings, network: NetworkSettings
    ) -> None:
        super().__init__()
        self.word_embeddings = nn.Embedding(vocabulary_size, settings.word_width, PADDING_INDEX)
        self.lstm = nn.LSTM(settings.word_width, network.width, batch_first=True)
        self.question_projection = _create_projection(network.width, network.width, network.dropout)
        self.is_rectified = settings.rectify
        # ResNet's channels have a large common offset. Unless it is subtracted, every tanh
        # saturates within a few steps and the model ignores the image.
        self.feature_mean = nn.Buffer(torch.zeros(settings.channels))
        self.attention = None if network.blind else _GlimpseAttention(settings, network)

    def normalize_grid(self, grid: Tensor) -> Tensor:
        """Center `grid` (B, rows, columns, channels) and flatten it to (B, patches, channels).

        Under autocast the result has the autocast dtype, to save memory.
        """
        device_type = grid.device.type
        is_autocast = torch.is_autocast_enabled(device_type)
        dtype = torch.get_autocast_dtype(device_type) if is_autocast else torch.float32
        patches = grid.flatten(1, 2).to(dtype, copy=True)
        return (patches.relu_().sqrt_() if self.is_rectified else patches).sub_(
            self.feature_mean.to(dtype)
        )

    def forward(self, features: dict[str, Tensor]) -> tuple[Tensor, Tensor | None, Tensor]:
        """Return t (B, W) and u (B, W) of equation 1, and the image attention (B, rows, columns).

        `features` holds `tokens` (B, length) and `grid` (B, rows, columns, channels). For a blind
        model, u is None and the attention is uniform.
        """
        tokens, grid = features["tokens"], features["grid"]
        # Under autocast cuDNN may use float16 for bfloat16, and unscaled gradients would underflow.
        with torch.autocast("cuda", enabled=False):
            states, _ = self.lstm(self.word_embeddings(tokens))
        last_indices = (tokens != PADDING_INDEX).sum(1) - 1
        question = states[torch.arange(len(tokens)), last_indices]
        if self.attention is None:
            uniform = torch.ones_like(grid[..., 0], dtype=torch.float32)
            return self.question_projection(question), None, uniform / uniform[0].numel()
        u, weights = self.attention(question, self.normalize_grid(grid))
        return self.question_projection(question), u, weights.mean(2).view(grid.shape[:3])


class _GlimpseAttention(nn.Module):
    def __init__(self, settings: MlbSettings, network: NetworkSettings) -> None:
        super().__init__()
        glimpse_width = network.width // settings.glimpses
        self.question_projection = _create_projection(network.width, glimpse_width, network.dropout)
        self.dropout = nn.Dropout(settings.image_dropout)
        self.patch_projection = nn.Linear(settings.channels, glimpse_width)
        self.glimpse_scorer = nn.Linear(glimpse_width, settings.glimpses)
        self.glimpse_projections = nn.ModuleList(
            _create_projection(settings.channels, glimpse_width, settings.image_dropout)
            for _ in range(settings.glimpses)
        )
        for name, parameter in self.glimpse_projections.named_parameters():
            if name.endswith("bias"):
                parameter.data += _U_BIAS_OFFSET

    def forward(self, question: Tensor, patches: Tensor) -> tuple[Tensor, Tensor]:
        """Return u (B, W) and the attention weights (B, patches, glimpses).

        `question` is (B, W) and `patches` is (B, patches, channels).
        """
        # All patches share one dropout mask: a mask per patch takes half of a training step on CPU.
        keys = self.patch_projection(patches * self.dropout(torch.ones_like(patches[:, :1]))).tanh()
        weights = self.glimpse_scorer(self.question_projection(question)[:, None] * keys).softmax(1)
        glimpses = (weights.mT @ patches).unbind(1)
        u = torch.cat([f(x) for f, x in zip(self.glimpse_projections, glimpses, strict=True)], 1)
        return u, weights

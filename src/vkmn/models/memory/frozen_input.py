"""The input module of open-vocabulary models: t and u from the outputs of frozen encoders."""

from torch import Tensor, nn


class FrozenInputModule(nn.Module):
    def __init__(self, text_width: int, state_width: int, width: int, dropout: float) -> None:
        super().__init__()
        self.question_projection, self.image_projection = (
            nn.Sequential(
                nn.LayerNorm(input_width, elementwise_affine=False),
                nn.Dropout(dropout),
                nn.Linear(input_width, width),
                nn.Tanh(),
            )
            for input_width in (text_width, state_width)
        )

    def forward(self, features: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Return t (B, W) and u (B, W) of equation 1, and the image attention (B, rows, columns).

        t is projected from the question embedding, `features["meaning"]`, and u from the hidden
        state of BLIP or the proposer, `features["state"]`. The attention is passed through.
        """
        t = self.question_projection(features["meaning"])
        u = self.image_projection(features["state"])
        return t, u, features["attention"]

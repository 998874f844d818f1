"""The joint embedding of a knowledge entry and the image (equations 2 and 8)."""

from torch import Tensor, nn

from vkmn.models.settings import Activation


class JointEmbedding(nn.Module):
    """Equation 2: Ψ(e, u) = tanh(We Φ(e)) ⊙ tanh(Wu u).

    With `is_blind`, equation 8 of the blind ablation: Ψ(e) = tanh(We Φ(e)).
    """

    def __init__(
        self, entry_width: int, width: int, activation: Activation, is_blind: bool
    ) -> None:
        super().__init__()
        self.entry_projection = nn.Linear(entry_width, width)  # We
        self.image_projection = None if is_blind else nn.Linear(width, width)  # Wu
        self.activation = nn.Tanh() if activation == "tanh" else nn.Sigmoid()

    def forward(self, phi: Tensor, triples: Tensor, u: Tensor | None) -> Tensor:
        """Return Ψ (B, F, 3, W) of each fact's subject, relation and object, by equation 2 or 8.

        `phi` (U, D) is Φ of the distinct entries, and `triples` (B, F, 3) indexes it. `u` is (B,
        W), or None if the model is blind.
        """
        psi: Tensor = nn.functional.embedding(triples, self.activation(self.entry_projection(phi)))
        if self.image_projection is not None:
            psi = psi * self.activation(self.image_projection(u))[:, None, None]
        return psi

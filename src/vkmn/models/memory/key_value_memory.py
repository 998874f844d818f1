"""The key-value memory with triple replication (equations 3 to 6)."""

import torch
from torch import Tensor, nn

# For each block of `slots.BLOCKS`: which of Ψ(subject), Ψ(relation) and Ψ(object) sum to its key
# (equation 3), and which is its value (equation 4). The last three blocks have learned values.
_KEY_MASKS = [[1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1], [1, 1, 1], [1, 0, 0]]
_VALUE_MASKS = [[0, 0, 1], [0, 1, 0], [1, 0, 0], [0, 0, 0], [0, 0, 0], [0, 0, 0]]
_TRIPLE_BLOCK_COUNT = 3


class KeyValueMemory(nn.Module):
    """A memory in which each of F facts fills one slot in each of K blocks.

    Keys and values are sums of the same three Ψ, so neither is materialized: q·A(Ψ1 + Ψ2) equals
    (Aᵀq)·Ψ1 + (Aᵀq)·Ψ2, and Σ p v factors in the same way.
    """

    def __init__(self, width: int, block_count: int, is_address_shared: bool) -> None:
        super().__init__()
        self.address_projection = nn.Linear(  # Aᵀ
            width, width * (1 if is_address_shared else block_count), bias=False
        )
        self.claim_value_embeddings = nn.Parameter(
            torch.zeros(max(block_count - _TRIPLE_BLOCK_COUNT, 0), width)
        )
        self.key_masks = nn.Buffer(torch.tensor(_KEY_MASKS[:block_count]).float(), persistent=False)
        self.value_masks = nn.Buffer(
            torch.tensor(_VALUE_MASKS[:block_count]).float(), persistent=False
        )

    def score_keys(self, q: Tensor, psi: Tensor) -> Tensor:
        """Return the logits q·Ak (B, F, K) of equation 5, for `q` (B, W) and `psi` (B, F, 3, W).

        The key is k = Ψ(e1, u) + Ψ(e2, u), by equation 3.
        """
        queries = self.address_projection(q).view(len(q), -1, q.shape[1])
        return (torch.einsum("bfew,bkw->bfke", psi, queries) * self.key_masks).sum(-1)

    def read_values(self, p: Tensor, psi: Tensor) -> Tensor:
        """Return o = Σ p v (B, W) of equation 6, for `p` (B, F, K) and `psi` (B, F, 3, W).

        The value is v = Ψ(e3, u), by equation 4.
        """
        claim_values = p[..., _TRIPLE_BLOCK_COUNT:].sum(1) @ self.claim_value_embeddings
        return torch.einsum("bfe,bfew->bw", p @ self.value_masks, psi) + claim_values

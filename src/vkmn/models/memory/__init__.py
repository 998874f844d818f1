"""The memory network of Su et al. (CVPR 2018), with one module for each box of its figure 3.

`VKMN.forward` in `vkmn.py` connects the modules. The equations are numbered as in the paper:

    1     q = t ⊙ u                               vkmn; t and u from mlb_input or frozen_input
    2     Ψ(e, u) = tanh(We Φ(e)) ⊙ tanh(Wu u)    joint_embedding
    3     k = Ψ(e1, u) + Ψ(e2, u)                 key_value_memory
    4     v = Ψ(e3, u)                            key_value_memory
    5     p = softmax(q · A k)                    key_value_memory; the softmax is in vkmn
    6     o = Σ p v, q' = q + o                   key_value_memory; the update is in vkmn
    7     answer = argmax softmax(Wo q')          answer_heads
    8     Ψ(e) = tanh(We Φ(e))                    joint_embedding, for the blind ablation

`slot_scorer` (the term g) and `proposal_reranker` are extensions for open-vocabulary models.

Dimensions in shapes:

    B  questions in the batch            U  distinct entries (entities and relations) in the batch
    F  retrieved facts per question      D  size of Φ (`network.entry_width`)
    K  blocks, or slots per fact         W  size of t, u, q and Ψ (`network.width`)
    C  candidate answers
"""

import pytest

from vkmn.datasets import read_dataset
from vkmn.evaluation.analyses.addressing import (
    AddressingStats,
    FilledSlots,
    compute_addressing_stats,
)


def test_addressing_stats_match_worked_example(tmp_path):
    path = tmp_path / "q.csv"
    path.write_text("image,question,answer\n" + "a.jpg,What does it eat?,carrots\n" * 4)
    slots = [
        FilledSlots(["carrot", "eat", "horse", "Carrots"], [0.5, 0.1, 0.2, 0.2]),
        FilledSlots(["hay", "carrot"], [0.9, 0.1]),
        FilledSlots(["hay"], [1]),
        FilledSlots([], []),
    ]
    stats = compute_addressing_stats(read_dataset(path), dict(enumerate(slots)))["all"]
    assert stats == AddressingStats(4, 0.75, 0.5, 0.5, pytest.approx(0.4), 0.5)

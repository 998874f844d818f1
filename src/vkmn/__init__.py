"""Visual question answering from an editable knowledge base.

Example:
    model = vkmn.load(facts="shop.csv")
    answer = model.ask("photo.jpg", "Who made this?")

To read the implementation, start at `vkmn.pipeline.answerer`.
"""

from typing import TYPE_CHECKING, Any

from vkmn.utils.errors import VkmnError

if TYPE_CHECKING:
    from vkmn.knowledge.store import KnowledgeBase
    from vkmn.linking.matches import Identification
    from vkmn.pipeline.answer import Answer
    from vkmn.pipeline.answerer import Answerer, load

__all__ = ["Answer", "Answerer", "Identification", "KnowledgeBase", "VkmnError", "load"]


def __getattr__(name: str) -> Any:
    # Lazy imports, so that `vkmn --help` and `vkmn kb` do not import PyTorch.
    match name:
        case "Answer":
            from vkmn.pipeline.answer import Answer

            return Answer
        case "Answerer" | "load":
            from vkmn.pipeline.answerer import Answerer, load

            return load if name == "load" else Answerer
        case "Identification":
            from vkmn.linking.matches import Identification

            return Identification
        case "KnowledgeBase":
            from vkmn.knowledge.store import KnowledgeBase

            return KnowledgeBase
    raise AttributeError(f"module 'vkmn' has no attribute {name!r}")

"""A vision-language model chooses among the texts of an image, and only printed text is kept."""

from collections.abc import Callable
from dataclasses import replace

from PIL import Image
from rapidfuzz import fuzz

from vkmn.inputs.text import tokenize_words
from vkmn.scene_text.candidates import split_words
from vkmn.scene_text.config import SceneTextConfig
from vkmn.scene_text.layout import Layout, Span

type ReplyGenerator = Callable[[Image.Image, str], str]
_PROMPT = "Text in the image: {text}\n{question}\nGive a very brief answer."


def generate_grounded_span(
    generate_reply: ReplyGenerator,
    image: Image.Image,
    question: str,
    layout: Layout,
    config: SceneTextConfig,
) -> Span | None:
    """Return the printed words that the model's answer repeats, or None if it is not printed."""
    lines = sorted(layout.lines, key=lambda line: -line.box.area)[: config.max_prompt_line_count]
    text = ", ".join(line.text for line in lines)
    # Printed or typed text must not spell one of the model's control tokens.
    prompt = _PROMPT.format(text=text, question=question).replace("<", " ")
    return find_printed_span(generate_reply(image, prompt), layout, config)


def find_printed_span(reply: str, layout: Layout, config: SceneTextConfig) -> Span | None:
    """Return the run of consecutive words that is closest to `reply`, ignoring spaces."""
    key, best, best_ratio = "".join(tokenize_words(reply)), None, config.min_grounding_ratio
    for group in (*layout.group_phrases(), *layout.group_blocks()) if key else ():
        tokens = [span for line in group for span in split_words(line, layout)]
        for start in range(len(tokens)):
            for end in range(start + 1, min(start + len(reply.split()) + 2, len(tokens)) + 1):
                printed = "".join(tokenize_words(" ".join(span.text for span in tokens[start:end])))
                # A number with another digit is another number.
                ratio = 0 if key.isdigit() and key != printed else fuzz.ratio(key, printed)
                if ratio > best_ratio:
                    best, best_ratio = tokens[start:end], ratio
    if best is None:
        return None
    parts = tuple(part for span in best for part in span.parts)
    span = Span(parts, max(word.size for word in best))
    if best_ratio < 100:
        return span
    # The reply has the same letters, with the spaces and symbols that OCR may have dropped.
    line = replace(parts[0], text=reply.strip().rstrip("."), box=span.box)
    return replace(span, parts=(replace(line, confidence=span.confidence),))

import model_fixtures
import numpy as np
import pytest
import torch

from vkmn.encoders.blip import _SPACED_PUNCTUATION_PATTERN
from vkmn.inputs.questions import Question

QUESTIONS = [Question("what is this?"), Question("who made this blue mug?")]


def compute_reference_log_probs(blip, question, answer_tokens):
    """Return log P (len(answer_tokens) + 1, V) from transformers' unmodified forward pass."""
    from transformers import BlipForQuestionAnswering

    reference = BlipForQuestionAnswering.from_pretrained(blip.directory)
    pixels = (
        torch.tensor(blip.preprocess_image(model_fixtures.create_image(0)) / 127.5 - 1)
        .float()
        .permute(0, 3, 1, 2)
    )
    tokens = torch.tensor([blip.tokenizer.encode(question.text).ids])
    with torch.no_grad():
        image = reference.vision_model(pixels)[0]
        states = reference.text_encoder(tokens, encoder_hidden_states=image)[0]
        answer = torch.tensor([[blip.start_token_id, *answer_tokens]])
        logits = reference.text_decoder(answer, encoder_hidden_states=states).logits
    return logits[0].log_softmax(-1).numpy()


def test_first_token_log_probs_match_transformers(encoders):
    blip = encoders.blip
    outputs = blip.answer_questions(blip.encode_image(model_fixtures.create_image(0)), QUESTIONS)
    for question, output in zip(QUESTIONS, outputs, strict=True):
        expected = compute_reference_log_probs(blip, question, [])[0]
        tokens = list(output.first_token_log_probs)
        assert list(output.first_token_log_probs.values()) == pytest.approx(
            expected[tokens], abs=1e-4
        )


def test_choice_probabilities_are_normalized_sequence_probabilities(encoders):
    blip, question = encoders.blip, Question("what is this?", ("Red", "blue mug", "blue"))
    sequence_probabilities = []
    for choice in question.choices:
        tokens = blip.tokenizer.encode(choice).ids[1:]
        log_probs = compute_reference_log_probs(blip, question, tokens)
        sequence_probabilities.append(np.exp(log_probs[range(len(tokens)), tokens].sum()))
    (output,) = blip.answer_questions(blip.encode_image(model_fixtures.create_image(0)), [question])
    probabilities = [output.proposals[choice] for choice in question.choices]
    assert probabilities == pytest.approx(
        np.divide(sequence_probabilities, sum(sequence_probabilities)), rel=1e-3
    )


def test_output_is_independent_of_batch(encoders):
    blip, image = encoders.blip, encoders.blip.encode_image(model_fixtures.create_image(0))
    questions = [*QUESTIONS, Question("what is it?", ("red mug", "red"))] * 12  # several batches
    unbatched = {
        question: blip.answer_questions(image, [question])[0] for question in set(questions)
    }
    for question, output in zip(questions, blip.answer_questions(image, questions), strict=True):
        assert output.proposals == pytest.approx(unbatched[question].proposals, rel=1e-3)
        assert output.state == pytest.approx(unbatched[question].state, abs=1e-4)
        assert output.attention == pytest.approx(unbatched[question].attention, abs=1e-5)


def test_attention_is_normalized_and_depends_on_question(encoders):
    first, second = encoders.blip.answer_questions(
        encoders.blip.encode_image(model_fixtures.create_image(0)), QUESTIONS
    )
    assert first.attention.shape == (4, 4)
    assert first.attention.sum() == pytest.approx(1)
    assert not np.allclose(first.attention, second.attention)


@pytest.mark.parametrize(
    ("decoded", "expected"),
    [
        ("t - shirt", "t-shirt"),
        ("10 : 30", "10:30"),
        ("$ 2. 50", "$2.50"),
        ("don ' t know", "don't know"),
        ("50 %", "50%"),
        ("red, white", "red, white"),
    ],
)
def test_punctuation_pattern_removes_tokenizer_spaces(decoded, expected):
    assert _SPACED_PUNCTUATION_PATTERN.sub(r"\1\2\3\4", decoded) == expected

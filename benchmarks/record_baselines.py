"""Two baselines that answer a question from the same record as vkmn."""

import time
from itertools import batched

import numpy as np
import torch
from record_test_sets import RECORD_SETS, REMOVAL_SETS, Response, read_training_rows, sample_items
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

from vkmn.inputs.text import normalize_relation, tokenize_words
from vkmn.runtime.telemetry import disable_telemetry

THRESHOLD_ROWS_PER_SET = 200


def format_cells(record):
    return [f"{normalize_relation(heading)}: {cell}" for heading, cell in record.items()]


class NearestCell:
    """Answers with the cell whose `heading: value` has the highest cosine to the question."""

    MODEL_NAME = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
    BATCH_SIZE = 64

    def __init__(self, threshold=0.0):
        disable_telemetry()
        self.tokenizer = AutoTokenizer.from_pretrained(self.MODEL_NAME)
        self.model = AutoModel.from_pretrained(self.MODEL_NAME).eval()
        self.threshold = threshold
        self.cell_embeddings = {}

    def fit_threshold(self, data_directory):
        """Set `threshold` to maximize right minus wrong answers on a sample of training rows."""
        examples = []
        for name in RECORD_SETS:
            rows = [r for r in read_training_rows(data_directory, name) if not r["is_validation"]]
            for index, row in enumerate(sample_items(rows, THRESHOLD_ROWS_PER_SET)):
                examples.append((row["question"], row["record"], row["answer"]))
                if name in REMOVAL_SETS and index % 2:  # the same mix as in the tests
                    record = {h: cell for h, cell in row["record"].items() if h != row["column"]}
                    examples.append((row["question"], record, None))
        self._cache_cells(record for _, record, _ in examples)
        similarities, gains = [], []
        for text, record, expected in examples:
            heading, similarity = self._find_nearest(text, record)
            similarities.append(similarity)
            gains.append(1 if record[heading] == expected else -1)
        order = np.argsort(similarities)[::-1]
        self.threshold = similarities[order[np.cumsum(np.array(gains)[order]).argmax()]]

    def answer_questions(self, questions):
        """Yield each question with its response. Timings exclude the embedding of cells."""
        self._cache_cells(question.record for question in questions)
        for question in questions:
            start = time.perf_counter()
            heading, similarity = self._find_nearest(question.text, question.record)
            milliseconds = 1000 * (time.perf_counter() - start)
            if similarity < self.threshold:
                yield question, Response("unknown", "unknown", milliseconds)
            else:
                cell = question.record[heading]
                facts = [(question.thing_id, heading, cell)]
                yield question, Response(cell, "facts", milliseconds, facts)

    def _find_nearest(self, text, record):
        # The name is not a fact in vkmn's knowledge base, so it is not a distractor here either.
        record = {h: cell for h, cell in record.items() if h != "name"} or record
        embeddings = np.array([self.cell_embeddings[cell] for cell in format_cells(record)])
        similarities = embeddings @ self._embed_texts([text])[0]
        return list(record)[similarities.argmax()], float(similarities.max())

    def _cache_cells(self, records):
        cells = {cell for record in records for cell in format_cells(record)}
        uncached = sorted(cells - self.cell_embeddings.keys(), key=lambda cell: (len(cell), cell))
        for batch in batched(uncached, self.BATCH_SIZE, strict=False):
            self.cell_embeddings.update(zip(batch, self._embed_texts(list(batch)), strict=True))

    @torch.inference_mode()
    def _embed_texts(self, texts):
        inputs = self.tokenizer(
            texts, padding=True, truncation=True, max_length=128, return_tensors="pt"
        )
        mask = inputs["attention_mask"].unsqueeze(-1)
        means = (self.model(**inputs).last_hidden_state * mask).sum(1) / mask.sum(1)
        return torch.nn.functional.normalize(means, dim=1).numpy()


class PromptedT5:
    """FLAN-T5 with the whole record in its prompt, decoded greedily."""

    MODEL_NAME = "google/flan-t5-base"
    BATCH_SIZE = 8
    MAX_NEW_TOKENS = 48

    def __init__(self):
        disable_telemetry()
        self.tokenizer = AutoTokenizer.from_pretrained(self.MODEL_NAME)
        self.model = AutoModelForSeq2SeqLM.from_pretrained(self.MODEL_NAME).eval()

    def answer_questions(self, questions):
        """Yield each question with its response. A timing is the mean over the question's batch."""
        by_length = sorted(questions, key=lambda question: len(self._build_prompt(question)))
        for batch in batched(by_length, self.BATCH_SIZE, strict=False):
            start = time.perf_counter()
            prompts = [self._build_prompt(question) for question in batch]
            inputs = self.tokenizer(prompts, padding=True, return_tensors="pt")
            tokens = self.model.generate(
                **inputs, do_sample=False, num_beams=1, max_new_tokens=self.MAX_NEW_TOKENS
            )
            answers = self.tokenizer.batch_decode(tokens, skip_special_tokens=True)
            milliseconds = 1000 * (time.perf_counter() - start) / len(batch)
            for question, answer in zip(batch, answers, strict=True):
                is_abstention = not answer.strip() or "unanswerable" in tokenize_words(answer)
                basis = "unknown" if is_abstention else "facts"
                yield question, Response(answer, basis, milliseconds, is_generated=True)

    @staticmethod
    def _build_prompt(question):
        # The T5 tokenizer drops line breaks, so the cells are separated by periods.
        return (
            "Answer the question from the record. "
            'If the record does not say, answer "unanswerable".\n\n'
            f"Record: {'. '.join(format_cells(question.record))}.\n\n"
            f"Question: {question.text}"
        )

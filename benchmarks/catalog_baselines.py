"""Two baselines that answer from a catalog, with the same facts and reference images as vkmn."""

from collections import defaultdict

import numpy as np

from vkmn.encoders.smolvlm import Captioner
from vkmn.inputs.images import read_image
from vkmn.inputs.text import normalize_relation, normalize_text, tokenize_words

AUXILIARY_VERBS = {"is", "are", "was", "were", "do", "does", "did", "has", "have", "can", "will"}
AUXILIARY_VERBS |= {"would", "should", "could", "am"}
ABSTENTION_MARGIN = 0.05  # in SigLIP similarity: a factor of 150 in odds


class NearestNeighborBaseline:
    """Selects the nearest thing by SigLIP, then its nearest relation by MiniLM.

    So that it can attempt every test, a thing named in the question takes priority, a two-hop path
    counts as one relation, and a yes-or-no question is checked against the value. With
    `can_abstain`, it answers `unknown` if a background class is more similar to the image than the
    thing by over ABSTENTION_MARGIN.
    """

    def __init__(self, knowledge_base, encoders, can_abstain=False):
        self.encoders, self.can_abstain = encoders, can_abstain
        facts, self.records = knowledge_base.facts(), defaultdict(list)
        values = {normalize_text(fact.object) for fact in facts}
        for fact in facts:
            self.records[normalize_text(fact.subject)].append(fact)
        digests_by_name = {
            normalize_text(thing.names[0]): thing.photos
            for thing in knowledge_base.things()
            if thing.photos
        }
        self.thing_names = list(digests_by_name) or [
            name for name in self.records if name not in values
        ]
        if digests_by_name:
            region_embeddings = (
                np.array(encoders.encode_reference_images(batch, knowledge_base.photo))
                for batch in digests_by_name.values()
            )
            centroids = np.array([batch[:, 0].mean(0) for batch in region_embeddings])
            self.thing_embeddings = centroids / np.linalg.norm(centroids, axis=1, keepdims=True)
        else:
            self.thing_embeddings = encoders.siglip_text_embeddings(self.thing_names)

    def retrieve_paths(self, image, question):
        """Return the one-hop and two-hop fact paths from the selected thing."""
        encoders = self.encoders
        is_cached = encoders.is_feature_cache_enabled
        encode_regions = encoders.get_cached_regions if is_cached else self._encode_image
        image_embedding = encode_regions(image)[0]
        padded_question = f" {' '.join(tokenize_words(question))} "
        is_named = np.array([f" {name} " in padded_question for name in self.thing_names])
        similarity = self.thing_embeddings @ image_embedding + is_named
        background_similarity = (
            self.encoders.statistics.background_class_embeddings @ image_embedding
        ).max()
        if self.can_abstain and similarity.max() < background_similarity - ABSTENTION_MARGIN:
            return []
        record = self.records.get(self.thing_names[similarity.argmax()], [])
        two_hop_paths = [
            (a, b) for a in record for b in self.records.get(normalize_text(a.object), [])
        ]
        return [(fact,) for fact in record] + two_hop_paths

    def _encode_image(self, image):
        return self.encoders.siglip.encode_image(read_image(image))

    def __call__(self, image, question):
        if not (paths := self.retrieve_paths(image, question)):
            return "unknown"
        relations = [" ".join(normalize_relation(fact.relation) for fact in path) for path in paths]
        similarity = (
            self.encoders.text_embeddings(relations)
            @ self.encoders.sentence_encoder.encode_texts([question])[0]
        )
        if tokenize_words(question)[0] in AUXILIARY_VERBS:
            return (
                "yes"
                if any(normalize_text(p[-1].object) in normalize_text(question) for p in paths)
                else "no"
            )
        return paths[similarity.argmax()][-1].object


class PromptedVlmBaseline:
    """SmolVLM, prompted with the facts of the thing that `retriever` selects.

    It replies in sentences, so its answer is the first candidate value that the reply contains.
    """

    model = None

    def __init__(self, retriever):
        self.retriever = retriever
        PromptedVlmBaseline.model = PromptedVlmBaseline.model or Captioner()

    def __call__(self, image, question):
        facts = list(
            dict.fromkeys(
                f for path in self.retriever.retrieve_paths(image, question) for f in path
            )
        )
        lines = "".join(
            f"{f.subject} - {normalize_relation(f.relation)}: {f.object}\n" for f in facts
        )
        prompt = (
            f"Facts about what the photo shows:\n{lines}\n"
            f"Answer from these facts, in a few words. If they do not say, answer unknown.\n"
            f"Question: {question}"
        )
        reply = self.model.generate_reply(read_image(image), prompt)
        padded_reply = f" {' '.join(tokenize_words(reply))} "
        is_yes_no = tokenize_words(question)[0] in AUXILIARY_VERBS
        answers = ["yes", "no"] if is_yes_no else [fact.object for fact in facts]
        offsets = {
            a: padded_reply.find(f" {' '.join(tokenize_words(a))} ") for a in [*answers, "unknown"]
        }
        return min((a for a in offsets if offsets[a] >= 0), key=offsets.get, default=reply)

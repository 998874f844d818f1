"""Instance recognition: shortlists things by SigLIP, then verifies and reranks the shortlist."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from vkmn.encoders.dinov2 import Dinov2
from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.inputs.boxes import Box, TextLine
from vkmn.inputs.images import ImageInput
from vkmn.knowledge.facts import MatchMode
from vkmn.linking.matches import Match, Recognition
from vkmn.linking.visual.kind_matching import match_kinds
from vkmn.linking.visual.localization import (
    compute_prominence,
    expand_to_crop,
    locate_by_keypoints,
    locate_by_patches,
    locate_thing,
)
from vkmn.linking.visual.noun_classifier import NounClassifier
from vkmn.linking.visual.recognizer_config import RECOGNIZER_FILE, RecognizerConfig, Route
from vkmn.linking.visual.text_comparison import find_conflicting_lines, find_distinctive_word
from vkmn.linking.visual.view import View
from vkmn.linking.visual.view_pair import ViewPair
from vkmn.record_reader.reader import EXPORTED_READER, get_reader_directory
from vkmn.retrieval.image_query import ImageQuery
from vkmn.retrieval.thing_registry import ThingRegistry
from vkmn.runtime.backend import Array, InferenceBackend
from vkmn.runtime.backend_factory import create_backend
from vkmn.utils.errors import VkmnError

_CACHED_VIEW_COUNT = 64  # about 2 MB each
_CENTER_BOX = Box(0.45, 0.45, 0.55, 0.55)
_WIDE_CENTER_BOX = Box(0.38, 0.3, 0.62, 0.7)  # for a thing that matches the whole image
_APPEARANCE_EVIDENCE = "looks like its example photo"


@dataclass
class _Candidate:
    thing_index: int
    thing_id: str
    reference: str
    pair: ViewPair
    logit: float = 0.0
    probability: float = 0.0
    text_evidence: list[str] = field(default_factory=list)


class Recognizer:
    def __init__(
        self, config: RecognizerConfig, encoders: FeatureExtractor, backend: InferenceBackend
    ) -> None:
        """`backend` runs the instance encoder."""
        self.config, self._encoders, self._backend = config, encoders, backend
        self._noun_classifier = NounClassifier(encoders)
        self._reference_views: OrderedDict[str, View] = OrderedDict()

    @cached_property
    def instance_encoder(self) -> Dinov2:
        return Dinov2(self.config.encoder, self._backend)

    def recognize_things(
        self, image: ImageInput, registry: ThingRegistry, read_text: Callable[[], list[TextLine]]
    ) -> Recognition:
        """Return the matches for `image`. `read_text` runs its OCR, and is called lazily."""
        regions = self._encoders.encode_regions(image)
        recognition = Recognition()
        if not registry.is_kind.all():
            view = View(image, regions, self._encoders, self.instance_encoder, read_text=read_text)
            recognition = self._recognize_objects(view, registry)
        if not registry.is_kind.any():
            return recognition
        kinds = match_kinds(
            ImageQuery(regions, self._encoders), registry, self.config.shortlist_size
        )
        matches = sorted([*recognition.matches, *kinds], key=_get_sort_key)
        return recognition._replace(matches=tuple(matches))

    def _recognize_objects(self, view: View, registry: ThingRegistry) -> Recognition:
        candidates = self._score_view(view, registry)
        matches = {candidate.thing_index: self._create_match(candidate) for candidate in candidates}
        image_match = matches[candidates[0].thing_index]
        # Keypoints may cover only part of the thing, and similar things may match the rest of it.
        boxes = [image_match.box, locate_by_patches(candidates[0].pair)] if image_match.box else []
        for box in self._propose_boxes(candidates[image_match.is_recognized :], boxes):
            crop_box = expand_to_crop(box, view.image.size)
            best_candidate = self._score_view(
                view.crop(crop_box), registry, self.config.crop_penalty
            )[0]
            match = self._create_match(best_candidate)
            previous_match = matches.get(best_candidate.thing_index)
            if match.box and not (previous_match and previous_match.is_recognized):
                matches[best_candidate.thing_index] = match._replace(
                    box=crop_box.map_from_crop(match.box)
                )
        located_matches = [(match, match.box) for match in matches.values() if match.box]
        located_matches.sort(key=lambda pair: -compute_prominence(pair[1]))
        unrecognized_matches = [match for match in matches.values() if not match.is_recognized]
        ranked_matches = [*(match for match, _ in located_matches), *unrecognized_matches]
        is_centered = any(box.compute_overlap(_WIDE_CENTER_BOX) > 0 for box in boxes)
        return Recognition(
            tuple(ranked_matches), self._select_subjects(located_matches, image_match, is_centered)
        )

    def _select_subjects(
        self, located_matches: Sequence[tuple[Match, Box]], image_match: Match, is_centered: bool
    ) -> tuple[Match, ...]:
        """Return the matches that `this` may refer to.

        `this` is the object at the image's center, even one without reference images, so a single
        thing at the edge is excluded. `image_match` is the best match for the whole image, and
        `is_centered` is whether it overlaps the center.
        """
        if image_match.is_identical and image_match.is_recognized:
            return (image_match,)
        threshold = (
            compute_prominence(located_matches[0][1]) / self.config.min_prominence_ratio
            if located_matches
            else 0
        )
        prominent = [
            (match, box) for match, box in located_matches if compute_prominence(box) >= threshold
        ]
        if len(prominent) == 1:
            ((match, box),) = prominent
            is_subject = (
                is_centered if match == image_match else box.compute_overlap(_CENTER_BOX) > 0
            )
            return (match,) if is_subject else ()
        return tuple(match for match, _ in prominent)

    def _propose_boxes(
        self, candidates: Sequence[_Candidate], occupied_boxes: Sequence[Box]
    ) -> list[Box]:
        """Return boxes for `candidates` that are distinct from each other and `occupied_boxes`."""
        config, boxes = self.config, list(occupied_boxes)
        proposals = [locate_by_keypoints(candidate.pair) for candidate in candidates]
        pairs = sorted(
            (candidate.pair for candidate in candidates), key=lambda pair: -pair.patch_recall
        )
        proposals += [
            locate_by_patches(p) for p in pairs if p.patch_recall >= config.min_patch_recall
        ]
        for box in filter(None, proposals):
            is_new = all(
                box.compute_overlap(other_box) <= config.max_same_object_overlap
                for other_box in boxes
            )
            if is_new and config.min_crop_area <= box.area <= config.max_crop_area:
                boxes.append(box)
        return boxes[len(occupied_boxes) :][: config.max_crop_count]

    def _score_view(
        self, view: View, registry: ThingRegistry, penalty: float = 0
    ) -> list[_Candidate]:
        """Return the shortlisted objects by descending probability."""
        assert registry.gallery
        config, candidates = self.config, []
        shortlist = registry.gallery.select_candidates(
            view.descriptor, ~registry.is_kind, config.shortlist_size
        )
        for gallery_index, reference_index in shortlist:
            thing = registry.things[thing_index := registry.indices_with_images[gallery_index]]
            reference = thing.photos[reference_index]
            reference_view = self._load_reference_view(reference, registry)
            is_individual = registry.match_modes.get(thing_index) is MatchMode.OBJECT
            pair = ViewPair(
                view, reference_view, thing.names[0], self._noun_classifier, is_individual
            )
            candidates.append(_Candidate(thing_index, thing.id, reference, pair))
        for candidate in candidates:
            pair, thing = candidate.pair, registry.things[candidate.thing_index]
            competitors = [other.pair for other in candidates if other is not candidate]
            features = pair.compute_features(competitors, len(thing.photos))
            weights = config.weights[pair.route]
            candidate.logit = sum(weights[name] * features[name] for name in weights) - penalty
            candidate.logit -= config.variant_penalty * pair.variant_probability
            if pair.is_identical:
                candidate.logit = config.identical_logit
        _normalize_probabilities(candidates)
        if not candidates[0].pair.is_identical:
            self._compare_printed_words(candidates)
            _normalize_probabilities(candidates)
        return candidates

    def _compare_printed_words(self, candidates: Sequence[_Candidate]) -> None:
        """Penalize candidates by printed text. No logit rises, so text alone cannot add a match."""
        config, word_config = self.config, self.config.printed_words
        plausible = [c for c in candidates if c.logit > config.min_text_logit]
        plausible = [c for c in plausible if c.pair.route is not Route.PRODUCE]
        if not any(candidate.pair.reference.text_lines for candidate in plausible):
            return
        distinguished_things = []
        for candidate in plausible:
            if conflict := find_conflicting_lines(candidate.pair, word_config, candidate.thing_id):
                candidate.logit -= config.text_conflict_penalty
                expected, actual = conflict
                candidate.text_evidence.append(f"but reads {actual!r} where it has {expected!r}")
            competitors = [other.pair for other in plausible if other is not candidate]
            if competitors and (
                word := find_distinctive_word(candidate.pair, competitors, word_config)
            ):
                candidate.text_evidence.append(f"reads {word!r}, which its look-alikes do not")
                distinguished_things.append(candidate.thing_index)
        for candidate in plausible:
            if distinguished_things and candidate.thing_index not in distinguished_things:
                candidate.logit -= config.missing_word_penalty

    def _create_match(self, candidate: _Candidate) -> Match:
        pair, is_recognized = candidate.pair, candidate.probability >= self.config.min_probability
        evidence = _APPEARANCE_EVIDENCE
        if pair.is_identical:
            evidence = "is one of its example photos"
        elif pair.route is Route.GEOMETRY:
            evidence = f"{len(pair.matches[0])} keypoints match its example photo"
        elif pair.route is Route.PRODUCE:
            evidence = "looks like the variety in its example photo"
        if pair.route is not Route.GEOMETRY and candidate.logit < self.config.min_similar_logit:
            evidence = "is among the nearest of your things, but unlike its example photo"
        return Match(
            candidate.thing_index,
            candidate.logit,
            candidate.probability,
            is_recognized,
            (evidence, *candidate.text_evidence),
            candidate.reference,
            locate_thing(pair) if is_recognized else None,
            is_identical=pair.is_identical,
        )

    def _load_reference_view(self, reference: str, registry: ThingRegistry) -> View:
        views = self._reference_views
        if reference not in views:
            image = registry.read_reference_image(reference)
            (regions,) = self._encoders.encode_reference_images([reference], lambda _: image)
            views[reference] = View(
                image, regions, self._encoders, self.instance_encoder, reference
            )
            if len(views) > _CACHED_VIEW_COUNT:
                views.popitem(last=False)
        views.move_to_end(reference)
        return views[reference]


def load_recognizer(
    reader_name: str, model_directory: Path, encoders: FeatureExtractor
) -> Recognizer:
    """Load the recognizer that is stored with the record reader `reader_name`."""
    path = get_reader_directory(reader_name, model_directory) / RECOGNIZER_FILE
    try:
        config = RecognizerConfig.model_validate_json(path.read_bytes())
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise VkmnError(f"{path} is damaged ({cause}). Copy or export it again.") from error
    backend = encoders.backend
    if reader_name == EXPORTED_READER:
        backend = create_backend({}, "cpu", "float32", path.parent)
    elif backend.is_exported:  # an export in format 1 has no such graph
        backend = create_backend({}, "cpu", "float32")
    return Recognizer(config, encoders, backend)


def _normalize_probabilities(candidates: list[_Candidate]) -> None:
    """Sort `candidates`, and set probabilities that sum to 1 with "none of them"."""
    candidates.sort(key=lambda candidate: -candidate.logit)
    logits: Array = np.array([0, *(candidate.logit for candidate in candidates)])
    for candidate in candidates:
        candidate.probability = float(np.exp(candidate.logit - np.logaddexp.reduce(logits)))


def _get_sort_key(match: Match) -> tuple[bool, float]:
    """Return a key that sorts a recognized object, such as Tom, before its kind, cat."""
    is_object = match.is_recognized and not match.is_kind
    return not match.is_recognized, -2 if is_object else -match.probability

"""Links an image to subjects by barcode, reference images, printed text or name similarity."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import ReferenceType, WeakKeyDictionary, ref

import numpy as np

from vkmn.encoders.feature_extractor import FeatureExtractor
from vkmn.encoders.image_context import ImageContext
from vkmn.encoders.ocr import read_label_text
from vkmn.inputs.boxes import TextLine
from vkmn.inputs.images import ImageInput
from vkmn.inputs.text import compute_answer_key, compute_stem_set
from vkmn.linking.matches import Link, Match, Recognition
from vkmn.linking.name_linker import NameLinker, is_blank_image
from vkmn.linking.positions import Position, select_boxes
from vkmn.linking.printed.barcode_index import BarcodeMatch, get_barcode_index
from vkmn.linking.printed.barcodes import Barcode, decode_barcodes
from vkmn.linking.printed.text_matching import (
    find_printed_codes,
    find_printed_title,
    has_variant_title,
)
from vkmn.record_reader.config import LinkingConfig
from vkmn.retrieval.image_query import ImageQuery
from vkmn.retrieval.records.catalog import Catalog, Subject
from vkmn.retrieval.thing_registry import ThingRegistry

if TYPE_CHECKING:
    from vkmn.linking.visual.recognizer import Recognizer

type _SubjectFilter = Callable[[Subject], bool]
_BARCODE_EVIDENCE = ("its barcode or QR code is in the photo",)


@dataclass
class _ImageResults:
    # By `is_quick`, so that a result never depends on which catalog was queried first.
    barcodes: dict[bool, list[Barcode]] = field(default_factory=dict)
    text_lines: list[TextLine] | None = None
    # A weak reference, since the registry refers to the encoders and so to this value's weak key.
    recognition: tuple[ReferenceType[ThingRegistry], Recognition] | None = None
    has_compared_text: bool = False  # whether `recognition` needed `text_lines`


# The encoders reuse one `ImageContext` while consecutive questions are about the same image.
_results_by_image: WeakKeyDictionary[ImageContext, _ImageResults] = WeakKeyDictionary()


class ImageLinker:
    """Links one image, which is encoded lazily."""

    def __init__(
        self,
        image: ImageInput,
        encoders: FeatureExtractor,
        catalog: Catalog,
        config: LinkingConfig,
        get_recognizer: Callable[[], Recognizer],
    ) -> None:
        self._image, self._encoders, self._get_recognizer = image, encoders, get_recognizer
        self.catalog, self._config = catalog, config

    @cached_property
    def query(self) -> ImageQuery:
        return ImageQuery(self._encoders.encode_regions(self._image), self._encoders)

    @property
    def recognition(self) -> Recognition:
        registry, results = self.catalog.registry, self._results
        if not registry.indices_with_images:
            return Recognition()
        if results.recognition is None or results.recognition[0]() is not registry:
            results.recognition = ref(registry), self._recognize_things()
        return results.recognition[1]

    def link_subjects(
        self, is_eligible: _SubjectFilter, noun: str = "", position: Position | None = None
    ) -> Link | None:
        """Return the eligible subject that the image shows, by the strongest kind of evidence.

        `noun` is the question's word for the subject, or "".
        """
        if position and not compute_stem_set(position.noun) <= compute_stem_set(noun):
            position = None
        if position and (position.is_required or self.recognition.recognized):
            matches_with_boxes = [match for match in self.recognition.matches if match.box]
            boxes = [match.box for match in matches_with_boxes if match.box]
            is_single = len(boxes) == 1 and boxes[0].width >= self._config.min_filling_width
            if indices := select_boxes(boxes, position, self._config.position):
                position_link = self._convert_matches(
                    [matches_with_boxes[index] for index in indices]
                )
                if is_single:  # without boxes, the image's codes apply to it
                    position_link = position_link._replace(boxes=())
                return position_link if all(map(is_eligible, position_link.subjects)) else None
            if position.is_required or (matches_with_boxes and not is_single):
                return None
        if subjects := self._barcode_match.subjects:  # it excludes every subject that lacks it
            barcode_link = Link(subjects, evidence=_BARCODE_EVIDENCE)
            return barcode_link if any(map(is_eligible, subjects)) else None
        link = self._link_objects(is_eligible, noun) or self._link_kinds_and_names(is_eligible)
        if link is None or not self._is_conclusive(link):
            return self._link_text(link, is_eligible)
        return None if self._has_conflicting_code(link) else link

    def apply_codes(self, link: Link, noun: str) -> Link | None:
        """Return `link` narrowed by the image's codes, or None if they contradict it.

        `this milk` may be the thing with the code, `Oat milk`, although another is named `Milk`.
        """
        if link.boxes:  # a code elsewhere in the image belongs to another thing
            return link
        subjects, has_unknown_gtin, is_unreadable = self._barcode_match
        if subjects:
            linked_subjects, stems = set(link.subjects), compute_stem_set(noun)
            matching_subjects = [subject for subject in subjects if subject in linked_subjects] or [
                subject for subject in subjects if stems and stems <= compute_stem_set(subject.name)
            ]
            return (
                Link(matching_subjects, evidence=_BARCODE_EVIDENCE) if matching_subjects else None
            )
        index = get_barcode_index(self.catalog)
        # Name similarity is too weak to select among packaged goods whose barcode is visible.
        is_uncertain = has_unknown_gtin or (is_unreadable and link.is_by_name)
        if is_uncertain and any(map(index.has_gtin, link.subjects)):
            return None
        printed_link = (
            self._link_printed_codes(link.subjects.__contains__) if link.subjects[1:] else None
        )
        return printed_link or link

    def can_contain_noun(self, noun: str) -> bool:
        """Return False only if `noun` is a background class that is absent from the image.

        Other nouns are not tested, since a hypernym such as `item` scores low on any image.
        """
        statistics = self._encoders.statistics
        is_noun = [
            compute_answer_key(class_name) == compute_answer_key(noun)
            for class_name in statistics.background_class_names
        ]
        margins = self.query.compute_presence_margins(
            statistics.background_class_embeddings[is_noun]
        )
        return not any(is_noun) or bool(margins.max() > self._config.min_noun_margin)

    def _recognize_things(self) -> Recognition:
        results = self._results
        results.has_compared_text = False

        def read_text() -> list[TextLine]:
            results.has_compared_text = True
            return self._read_text()

        recognizer = self._get_recognizer()
        recognition = recognizer.recognize_things(self._image, self.catalog.registry, read_text)
        is_exact = all(match.is_identical for match in recognition.recognized)
        if is_exact or not is_blank_image(self._image, self._config):
            return recognition
        subjects = tuple(match for match in recognition.subjects if match.is_identical)
        return Recognition(subjects, subjects)

    def _link_objects(self, is_eligible: _SubjectFilter, noun: str) -> Link | None:
        recognition, stems = self.recognition, compute_stem_set(noun)
        objects = [match for match in recognition.recognized if not match.is_kind]
        eligible = [m for m in objects if is_eligible(self.catalog.get_thing(m.thing_index))]

        def is_described(match: Match) -> bool:
            registry = self.catalog.registry
            texts = (
                *registry.things[match.thing_index].names,
                registry.nouns_by_thing[match.thing_index],
            )
            return bool(stems) and any(stems <= compute_stem_set(text) for text in texts)

        # `the vase` may be at the edge of the image, and `this` may not.
        matches = list(filter(is_described, eligible)) or eligible
        central = [match for match in matches if match in recognition.subjects]
        matches = central or list(filter(is_described, matches))
        if not matches:
            return None
        link = self._convert_matches(matches)
        return link if len(objects) > 1 else link._replace(boxes=())

    def _link_kinds_and_names(self, is_eligible: _SubjectFilter) -> Link | None:
        """Return the best link in a softmax over kinds, names and "none of them" (logit 0)."""
        matches = self.recognition.matches
        kinds = [match for match in matches if match.is_kind and match.is_recognized]
        links = [(match.logit, self._convert_matches([match])) for match in kinds]
        links = [(logit, link) for logit, link in links if is_eligible(link.subjects[0])]
        unrecognized_probabilities = [
            m.probability for m in matches if not m.is_kind and not m.is_recognized
        ]
        if max(unrecognized_probabilities, default=0) < self._config.min_offered_probability:
            name_linker = NameLinker(self._image, self.query, self.catalog, self._config)
            links += name_linker.link_names(is_eligible)
        logits = np.array([0, *(logit for logit, _ in links)])
        if not (best_index := int(logits.argmax())):
            return None
        probability = float(np.exp(logits[best_index] - np.logaddexp.reduce(logits)))
        return links[best_index - 1][1]._replace(probability=probability)

    def _is_conclusive(self, link: Link) -> bool:
        """Return whether `link` needs no check against the printed text, which is slow to read."""
        if link.boxes:  # a code does not disambiguate between several things
            return True
        if len(link.subjects) > 1:
            return False
        name = link.subjects[0].name
        if link.is_by_name:  # SigLIP is reliable on common nouns, but not on printed titles
            return compute_answer_key(name) in map(
                compute_answer_key, self._encoders.statistics.background_class_names
            )
        is_identical = any(match.is_identical for match in self.recognition.subjects)
        # Things that share a name may be one model of laptop, each with its own tag.
        return is_identical or len(self.catalog.find_subjects(name)) <= 1

    def _has_conflicting_code(self, link: Link) -> bool:
        """Return whether the object has only other subjects' codes on it. This runs no OCR."""
        matches = {match.thing_index: match for match in self.recognition.matches}
        match = matches.get(link.subjects[0].thing_index)
        if not (match and match.box and self._results.has_compared_text) or link.subjects[1:]:
            return False
        lines = [line for line in self._read_text() if match.box.contains_point(line.box.center)]
        codes = find_printed_codes(lines, self.catalog, self._config.printed_names)
        return bool(codes) and link.subjects[0] not in codes

    def _link_text(self, link: Link | None, is_eligible: _SubjectFilter) -> Link | None:
        """Return the link from the printed text, or else `link` unless the text contradicts it."""
        if printed_link := self._link_printed_codes(is_eligible):
            return printed_link
        if link and not link.is_by_name:
            return link
        lines, catalog, config = self._read_text(), self.catalog, self._config.printed_names
        if not (subjects := list(filter(is_eligible, find_printed_title(lines, catalog, config)))):
            is_variant = link and all(
                has_variant_title(lines, s, catalog, config) for s in link.subjects
            )
            return None if is_variant else link
        # Another edition, flavor or size has the same title, so reference images take precedence.
        if any(subject.thing_index in self.catalog.registry.nouns_by_thing for subject in subjects):
            return None
        evidence = ("its name is printed in the photo",)
        return Link(subjects, self._config.printed_title_probability, evidence=evidence)

    def _link_printed_codes(self, is_eligible: _SubjectFilter) -> Link | None:
        if get_barcode_index(self.catalog).is_empty:
            return None
        codes = find_printed_codes(self._read_text(), self.catalog, self._config.printed_names)
        if not (
            codes := {subject: line for subject, line in codes.items() if is_eligible(subject)}
        ):
            return None
        evidence = tuple(f"its code {line.text} is printed in the photo" for line in codes.values())
        return Link(list(codes), self._config.printed_code_probability, evidence=evidence)

    def _convert_matches(self, matches: Sequence[Match]) -> Link:
        return Link(
            [self.catalog.get_thing(match.thing_index) for match in matches],
            min(match.probability for match in matches),
            evidence=matches[0].evidence,
            boxes=tuple(match.box for match in matches if match.box),
        )

    @cached_property
    def _results(self) -> _ImageResults:
        return _results_by_image.setdefault(
            self._encoders.image_contexts.get_context(self._image), _ImageResults()
        )

    @cached_property
    def _barcode_match(self) -> BarcodeMatch:
        """The match of the image's barcodes, which are decoded only if the catalog has codes."""
        index = get_barcode_index(self.catalog)
        if index.is_empty:
            return BarcodeMatch()
        barcodes, is_quick = self._results.barcodes, index.has_only_ids
        if is_quick not in barcodes:
            barcodes[is_quick] = decode_barcodes(self._image, is_quick=is_quick)
        return index.match_barcodes(barcodes[is_quick])

    def _read_text(self) -> list[TextLine]:
        if self._results.text_lines is None:
            self._results.text_lines = read_label_text(self._image)
        return self._results.text_lines

"""Links an image to subjects without reference images, by the image-text similarity of names."""

from collections.abc import Callable

import numpy as np
from PIL import ImageStat

from vkmn.inputs.images import ImageInput, read_image
from vkmn.inputs.text import compute_stem_set
from vkmn.linking.matches import Link
from vkmn.record_reader.config import LinkingConfig
from vkmn.retrieval.image_query import ImageQuery
from vkmn.retrieval.records.catalog import Catalog, Subject

_CONTRAST_IMAGE_SIZE = 64
_NAME_EVIDENCE = ("its name describes the photo",)


class NameLinker:
    def __init__(
        self, image: ImageInput, query: ImageQuery, catalog: Catalog, config: LinkingConfig
    ) -> None:
        self._image, self._query, self._encoders = image, query, query.encoders
        self._catalog, self._config = catalog, config

    def link_names(self, is_eligible: Callable[[Subject], bool]) -> list[tuple[float, Link]]:
        """Return (log odds, link) for the top `config.verified_name_count` eligible names."""
        config, margins = self._config, self._compute_margins()
        subjects_by_name: dict[str, list[Subject]] = {}
        for name in sorted(margins, key=lambda name: -margins[name])[: config.ranked_name_count]:
            subjects = self._catalog.find_subjects(name)
            # A name is evidence only until one of its things has reference images.
            has_reference_images = any(
                subject.thing_index in self._catalog.registry.nouns_by_thing for subject in subjects
            )
            is_alias = subjects in subjects_by_name.values()
            if subjects and not has_reference_images and not is_alias and is_eligible(subjects[0]):
                subjects_by_name[name] = subjects
        if not subjects_by_name or is_blank_image(self._image, config):
            return []
        names, verified_count = list(subjects_by_name), config.verified_name_count
        name_margins = np.array([margins[name] for name in names])
        all_scores = config.margin_weight * name_margins + config.bias
        scores = all_scores[:verified_count]
        score_differences = all_scores[:verified_count, None] - all_scores
        if self._encoders.blip:
            scores = (
                config.verified_margin_weight * name_margins[:verified_count] + config.verified_bias
            )
            scores += config.blip_weight * self._encoders.compute_presence_log_odds(
                self._image, names[:verified_count]
            )
            score_differences[:, :verified_count] = scores[:, None] - scores
        embeddings = self._encoders.siglip_text_embeddings(names)
        # `Article 7` and `Article 8` describe the same image, and their scores differ by noise.
        # Unverified names count too, or a value that only the verified names share would be
        # answered.
        is_similar = embeddings[:verified_count] @ embeddings.T >= config.max_name_similarity
        # `cow` and `sheep` have similar embeddings too, but are visually distinct.
        stems = list(map(compute_stem_set, names))
        is_similar &= [
            [not first.isdisjoint(second) for second in stems] for first in stems[:verified_count]
        ]
        is_confusable = is_similar & (np.abs(score_differences) < config.min_name_lead)
        links = []
        for index, score in enumerate(scores.tolist()):
            group = [names[index], *np.array(names)[is_confusable[index]].tolist()]
            subjects = list(dict.fromkeys(s for name in group for s in subjects_by_name[name]))
            links.append((score, Link(subjects, is_by_name=True, evidence=_NAME_EVIDENCE)))
        return links

    def _compute_margins(self) -> dict[str, float]:
        margins = {}
        for index in self._catalog.indexes:
            is_record_subject = np.bincount(index.subject_ids[index.is_record]) > 0
            # Without BLIP's verification, image regions yield more false than true positives.
            region_count = None if self._encoders.blip else 1
            best_margins = (
                index.compute_presence_margins(self._query)[:, :region_count].max(1).tolist()
            )
            for (name, entity), margin in zip(
                index.siglip_encoded_subjects.items(), best_margins, strict=True
            ):
                if (
                    margin > self._config.min_margin
                    and is_record_subject[entity : entity + 1].any()
                ):
                    margins[name] = margin
        return margins


def is_blank_image(image: ImageInput, config: LinkingConfig) -> bool:
    """Return whether the luminance's standard deviation is below `config.min_contrast`.

    No background class scores highly on a blank image, so every name has a high margin.
    """
    luminance = read_image(image, min_side=_CONTRAST_IMAGE_SIZE).convert("L")
    luminance = luminance.resize((_CONTRAST_IMAGE_SIZE, _CONTRAST_IMAGE_SIZE))
    return bool(ImageStat.Stat(luminance).stddev[0] < config.min_contrast)

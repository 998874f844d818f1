"""Search for subjects that have only facts, which the store does not list as things."""

from vkmn.inputs.text import normalize_text, remove_diacritics
from vkmn.retrieval.collection import KnowledgeBaseCollection

_FACTS_PER_SUBJECT = 16  # an estimate, for the size of the first query


def search_subjects(collection: KnowledgeBaseCollection, text: str, limit: int) -> list[str]:
    """Return up to `limit` subjects that contain every word of `text` and name no thing."""
    terms = remove_diacritics(normalize_text(text)).split()
    subjects: dict[str, str] = {}
    seen_keys: set[str] = set()
    for knowledge_base in collection.knowledge_bases:
        offset, fetch_count = 0, limit * _FACTS_PER_SUBJECT
        while len(subjects) < limit and (facts := knowledge_base.search(text, fetch_count, offset)):
            for fact in facts:
                if fact.thing or (key := normalize_text(fact.subject)) in seen_keys:
                    continue
                seen_keys.add(key)
                is_match = all(term in remove_diacritics(key) for term in terms)
                if is_match and not collection.find_things(key):
                    subjects[key] = fact.subject
            offset, fetch_count = offset + fetch_count, fetch_count * 4
    return list(subjects.values())[:limit]

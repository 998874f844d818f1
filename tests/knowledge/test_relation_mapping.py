import numpy as np

from vkmn.knowledge.mining.relation_mapping import find_nearest_relations

ANGLES = {"hold": 0, "grasp": 0.2, "own": 0.8, "walk to": 2, "walk from": 2.1, "near": 4, "by": 5}


def encode_texts(texts):
    return np.array([[np.cos(ANGLES[text]), np.sin(ANGLES[text])] for text in texts])


def test_mapping_prefers_identity_then_alias_then_nearest():
    aliases = {"by": "near", "beside": "near"}
    mapping = find_nearest_relations(
        ["by", "beside", "grasp"], ["hold", "by"], aliases, encode_texts
    )
    assert mapping == {"by": "by", "beside": "near", "grasp": "hold"}


def test_dissimilar_or_contrastive_relation_is_omitted():
    assert find_nearest_relations(["own", "walk from"], ["hold", "walk to"], {}, encode_texts) == {}

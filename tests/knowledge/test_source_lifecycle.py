"""Random sequences of imports and edits, compared with a model of the owner's table."""

import tempfile
from copy import deepcopy
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from PIL import Image

from vkmn.knowledge.formats import Columns
from vkmn.knowledge.store import KnowledgeBase

IDS = ["K1", "K2", "K3"]
RELATIONS = ["price", "maker", "cost"]
CELLS = st.tuples(st.sampled_from(IDS), st.sampled_from(RELATIONS))
SKIPPED = "skipped text"


def get_cells(knowledge_base):
    facts = [fact for fact in knowledge_base.facts() if fact.relation != "sku"]
    return sorted(((fact.thing, fact.relation), fact.object) for fact in facts)


class SourceLifecycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.path, self.serial = Path(self.directory.name, "stock.csv"), 0
        self.knowledge_base, self.history = KnowledgeBase(), []
        self.file = {(id, c): f"{c} {id}" for id in IDS for c in RELATIONS}
        self.ids, self.relations = IDS, RELATIONS
        self.model = {"loaded": {}, "cells": {}, "photos": dict.fromkeys(IDS, 0)}
        self.load(Columns(skip=["note"], private=["cost"]))
        self.history.clear()

    def teardown(self):
        self.knowledge_base.close()
        self.directory.cleanup()

    def create_value(self):
        self.serial += 1
        return f"value {self.serial}"

    def apply_edit(self, edit):
        state = self.knowledge_base.facts(), self.knowledge_base.things()
        with self.knowledge_base.group_edits() as change:
            edit()
        if change.key:
            self.history.append((change.key, deepcopy(self.model), state))

    @rule()
    def load(self, columns=None):
        rows = [
            [id, "Bowl", *(self.file[id, c] for c in self.relations), SKIPPED] for id in self.ids
        ]
        header = ["sku", "name", *self.relations, "note"]
        self.path.write_text("\n".join(map(",".join, [header, *rows])))
        self.apply_edit(
            lambda: self.knowledge_base.add_files(self.path, columns=columns, confirm=True)
        )
        for cell, value in self.file.items() - self.model["loaded"].items():
            self.model["cells"][cell] = value
            if not value:
                del self.model["cells"][cell]
        self.model["loaded"] = dict(self.file)

    @rule(cell=CELLS)
    def edit_file(self, cell):
        self.file[cell] = self.create_value()

    @rule(cell=CELLS)
    def clear_file_cell(self, cell):
        self.file[cell] = ""

    @rule(ids=st.permutations(IDS), relations=st.permutations(RELATIONS))
    def sort_file(self, ids, relations):
        self.ids, self.relations = ids, relations

    @rule(filename=st.sampled_from(["stock.csv", "stock (1).csv", "bowls.csv"]))
    def move_file(self, filename):
        self.path = self.path.rename(Path(tempfile.mkdtemp(dir=self.directory.name), filename))

    @rule(id=st.sampled_from(IDS))
    def add_manual_fact(self, id):
        relation = self.create_value()
        self.apply_edit(lambda: self.knowledge_base.add(id, relation, "typed"))
        self.model["cells"][id, relation] = "typed"

    @rule(cell=CELLS)
    def correct_cell(self, cell):
        value = self.create_value()
        self.apply_edit(lambda: self.knowledge_base.set(*cell, value))
        self.model["cells"][cell] = value

    @rule(cell=CELLS)
    def delete_cell(self, cell):
        self.apply_edit(lambda: self.knowledge_base.remove(*cell))
        self.model["cells"].pop(cell, None)

    @rule(id=st.sampled_from(IDS))
    def teach_photo(self, id):
        self.serial += 1
        self.apply_edit(lambda: self.knowledge_base.teach(id, Image.new("L", (self.serial, 8))))
        self.model["photos"][id] += 1

    @precondition(lambda self: self.history)
    @rule()
    def undo_change(self):
        key, self.model, state = self.history.pop()
        self.knowledge_base.undo(key)
        assert (self.knowledge_base.facts(), self.knowledge_base.things()) == state

    @rule(
        filename=st.sampled_from(["facts.jsonl", "facts.csv", "table.csv"]),
        include_private=st.booleans(),
    )
    def export_and_import(self, filename, include_private):
        path = Path(self.directory.name, filename)
        owner, public = self.knowledge_base, self.knowledge_base.get_public_view()
        owner.export(path, table=path.stem == "table", include_private=include_private)
        assert SKIPPED not in path.read_text()
        with KnowledgeBase() as restored:
            restored.add_files(path)
            assert get_cells(restored) == get_cells(owner if include_private else public)
            assert get_cells(restored.get_public_view()) == get_cells(public)
            assert sorted(restored.things()) == sorted(owner.things())

    @invariant()
    def check_model(self):
        owner, public = self.knowledge_base, self.knowledge_base.get_public_view()
        expected = sorted(self.model["cells"].items())
        assert get_cells(owner) == expected
        assert get_cells(public) == [item for item in expected if item[0][1] != "cost"]
        assert (len(owner), len(public)) == (len(owner.facts()), len(public.facts()))
        assert len(owner.sources()) == 1
        assert {thing.id: len(thing.photos) for thing in owner.things()} == self.model["photos"]


TestSourceLifecycle = SourceLifecycle.TestCase
TestSourceLifecycle.settings = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=8,
    stateful_step_count=25,
    suppress_health_check=list(HealthCheck),
)

import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest

from vkmn.knowledge.facts import Fact
from vkmn.knowledge.storage import schema
from vkmn.knowledge.storage.database import Database, is_knowledge_base
from vkmn.knowledge.store import KnowledgeBase
from vkmn.utils.errors import VkmnError

SAMPLE_DIRECTORY = Path(__file__).parent / "samples"
FACTS = [Fact("mug", "maker", "Amber Pottery", "added")]


@pytest.fixture
def database_path(tmp_path):
    """Return a copy of a format 1 knowledge base, which every later version must read."""
    return Path(shutil.copy(SAMPLE_DIRECTORY / "format-1.sqlite", tmp_path))


def execute_sql(database_path, statement):
    with closing(sqlite3.connect(database_path)) as connection:
        connection.execute(statement)


def test_write_protected_format_1_opens_read_only(database_path):
    original_bytes = database_path.read_bytes()
    database_path.chmod(0o444)
    database_path.parent.chmod(0o555)
    try:
        with KnowledgeBase(database_path, create=True) as knowledge_base:
            assert (knowledge_base.facts(), knowledge_base.things()) == (FACTS, [])
            with pytest.raises(VkmnError, match="Make the file and its directory writable"):
                knowledge_base.add("mug", "glaze", "ash")
    finally:
        database_path.parent.chmod(0o755)
    assert database_path.read_bytes() == original_bytes


def test_format_1_upgrade_links_facts_to_things(database_path):
    with KnowledgeBase(database_path) as knowledge_base:
        knowledge_base.add_names("mug", "cup")
    with KnowledgeBase(database_path) as knowledge_base:
        assert knowledge_base.facts() == [FACTS[0]._replace(thing="mug")]
        assert not knowledge_base.add("cup", "maker", "Amber Pottery")


@pytest.mark.parametrize("version", [2, 3, 4])
def test_formats_2_to_4_open_and_log_changes(tmp_path, version):
    with KnowledgeBase(
        shutil.copy(SAMPLE_DIRECTORY / f"format-{version}.sqlite", tmp_path)
    ) as knowledge_base:
        assert knowledge_base.facts()[1] == ("Vase", "maker", "Birch", "shop.csv:3", "Vase #2")
        (thing,) = knowledge_base.find_things("urn")
        assert knowledge_base.photo(thing.photos[0]).startswith(b"\xff\xd8")
        cursor = knowledge_base.get_changes(None).cursor
        assert (knowledge_base.get_changes(cursor), len(knowledge_base)) == (
            None,
            knowledge_base.count(),
        )
        knowledge_base.add("Kettle", "maker", "Ono")
        assert knowledge_base.get_changes(cursor).facts == [Fact("Kettle", "maker", "Ono", "added")]


def test_format_2_upgrade_normalizes_invisible_characters_in_keys(tmp_path):
    old_path, new_path, table_path = tmp_path / "old.kb", tmp_path / "new.kb", tmp_path / "shop.csv"
    table_path.write_text("name,maker\nTea\u00adpot,Am\u200bber\nVase,Birch\n", encoding="utf-8")
    with (
        patch("vkmn.inputs.text.INVISIBLE_CHARACTERS", re.compile("(?!)")),
        KnowledgeBase(new_path, create=True) as knowledge_base,
    ):
        knowledge_base.add_files([table_path])
        knowledge_base.add_names("Tea\u00adpot", "kettle\u200e")
        knowledge_base.add("Jug", "maker", "Birch")
        knowledge_base.add("Jug", "maker", "Bir\u200bch")
        assert len(knowledge_base) == 4
    with closing(sqlite3.connect(old_path)) as connection, connection:
        with patch.object(schema, "_MIGRATIONS", schema._MIGRATIONS[:2]):
            schema.upgrade_schema(connection, 0)
        connection.execute("ATTACH ? AS new", [str(new_path)])
        connection.execute("REPLACE INTO origins SELECT id, path FROM new.origins")
        for name in ("statements", "entries", "things", "names"):
            connection.execute(f"REPLACE INTO {name} SELECT * FROM new.{name}")
    with KnowledgeBase(old_path) as knowledge_base:
        (thing,) = knowledge_base.things()
        assert (
            knowledge_base.find_things("teapot") == knowledge_base.find_things("kettle") == [thing]
        )
        assert (
            len(knowledge_base),
            knowledge_base.add_files([table_path])[:3],
            knowledge_base.things(),
        ) == (3, (0, 0, ()), [thing])
        assert all(map(knowledge_base.remove_fact, knowledge_base.facts()))
        assert len(knowledge_base) == knowledge_base.count() == 0


def test_missing_file_is_not_created_by_default(tmp_path):
    with pytest.raises(VkmnError, match="no knowledge base at"):
        KnowledgeBase(tmp_path / "no.kb")
    assert not list(tmp_path.iterdir())


def test_other_file_types_raise_and_are_unmodified(tmp_path):
    (tmp_path / "shop.csv").write_text("name,maker\nmug,Amber\n")
    execute_sql(tmp_path / "other.db", "CREATE TABLE things (name)")
    original_contents = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for path in [*original_contents, tmp_path]:
        assert not is_knowledge_base(path)
        with pytest.raises(VkmnError, match="not a vkmn knowledge base"):
            KnowledgeBase(path, create=True)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == original_contents


def test_newer_format_error_names_version(database_path):
    execute_sql(database_path, "PRAGMA user_version = 99")
    with pytest.raises(VkmnError, match=r"format 99.*Upgrade vkmn"):
        KnowledgeBase(database_path)


def test_corrupt_database_error_has_remedy(database_path):
    database_path.write_bytes(database_path.read_bytes()[:5000])
    with pytest.raises(VkmnError, match="Restore a backup"):
        KnowledgeBase(database_path).facts()


def test_locked_database_error_has_remedy(database_path, monkeypatch):
    monkeypatch.setattr("vkmn.knowledge.storage.database._BUSY_TIMEOUT_SECONDS", 0.01)
    with (
        closing(sqlite3.connect(database_path)) as other_connection,
        KnowledgeBase(database_path) as knowledge_base,
    ):
        other_connection.execute("BEGIN EXCLUSIVE")
        with pytest.raises(VkmnError, match="Another program"):
            knowledge_base.add("mug", "glaze", "ash")


def test_full_disk_error_has_remedy(database_path):
    with closing(Database(database_path, create=False)) as database:
        with database.read_transaction() as connection:
            connection.execute("PRAGMA max_page_count = 1")
        with (
            pytest.raises(VkmnError, match="Free some space"),
            database.write_transaction() as connection,
        ):
            connection.execute("INSERT INTO origins (path) VALUES (zeroblob(100000))")


def test_crash_during_write_rolls_back(database_path):
    script = """if True:
        import os, pathlib, sys
        from vkmn.knowledge.storage.database import Database
        with Database(pathlib.Path(sys.argv[1]), create=False).write_transaction() as connection:
            connection.execute("PRAGMA cache_size = 10")
            connection.execute("DELETE FROM statements")
            connection.execute("INSERT INTO origins (path) VALUES (zeroblob(3000000))")
            os._exit(9)"""
    KnowledgeBase(database_path).close()  # upgrade first, since that also grows the file
    size = database_path.stat().st_size
    assert subprocess.run([sys.executable, "-c", script, database_path]).returncode == 9
    assert database_path.stat().st_size > size  # the write had reached the file
    with KnowledgeBase(database_path) as knowledge_base:
        assert knowledge_base.facts() == FACTS


@pytest.mark.parametrize("version", [1, 2, 3])
def test_interrupted_migration_loses_nothing(tmp_path, version):
    path = Path(shutil.copy(SAMPLE_DIRECTORY / f"format-{version}.sqlite", tmp_path / "old.kb"))

    def copy_files(connection):
        """Copy what a killed process leaves: a partly written file and its journal."""
        connection.execute("PRAGMA cache_size = 1")
        connection.execute("CREATE TABLE filler AS SELECT zeroblob(1000000)")
        for suffix in ("", "-journal"):
            shutil.copy(f"{path}{suffix}", tmp_path / f"killed.kb{suffix}")

    migrations = (*schema._MIGRATIONS[:-1], (*schema._MIGRATIONS[-1], copy_files))
    with patch.object(schema, "_MIGRATIONS", migrations), KnowledgeBase(path) as migrated:
        expected = migrated.facts(), migrated.things()
    with KnowledgeBase(tmp_path / "killed.kb") as recovered:
        assert (recovered.facts(), recovered.things()) == expected

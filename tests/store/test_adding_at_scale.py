"""Large imports: what a kill costs, and what one more item costs."""

import random
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import pytest
import sqlalchemy as sa

from fewlabel_learning.status import status
from fewlabel_store.files.sources.records import ReadOptions, Record
from fewlabel_store.items import catalog, reserve
from fewlabel_store.items.file_import import add_path
from fewlabel_store.items.intake import add_records
from fewlabel_store.project import Project
from tests import samples
from tests.answers import said
from tests.servers import eventually

pytestmark = pytest.mark.usefixtures("either_database")


def test_an_import_killed_at_random_moments_accounts_for_every_row(tmp_path):
    rows = [(n, f"text {n}" * (n % 100 > 0), "a" * (n % 50 == 1)) for n in range(8000)]
    data = samples.write_csv(tmp_path / "big.csv", ["id", "text", "label"], rows + rows[1:100])
    command = [sys.executable, "-m", "fewlabel", "add", data, "--project", tmp_path / "project"]
    rng = random.Random(0)
    with closing(Project(tmp_path / "project", create=True)) as project:
        for goal in (1, 3000):
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
                eventually(lambda goal=goal: project.facts().next_row >= goal)
                time.sleep(rng.uniform(0, 0.1))
                process.kill()
        with project.database.write():  # The killed writer's last transaction has ended.
            before = status(project.task()).items
        report = add_path(project.folder, data, ReadOptions())
        assert (report.read, report.rejected) == (8099, 80)
        assert (report.added, report.duplicates) == (7920 - before, before + 99)
        assert (status(project.task()).items, status(project.task()).labeled) == (7920, 160)
        assert catalog.rows_in(project, ["pool", "validation", "test"]).tolist() == list(
            range(7920)
        )


ITEM_ROWS_READ = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
    WHERE oid = 'items'::regclass
    OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid = 'items'::regclass)"""


@contextmanager
def counting_work(project):
    """Yields numbers that add up to SQLite's machine steps, or the rows that PostgreSQL read."""
    work, database = [], project.database

    def counted(transaction):
        @contextmanager
        def run():
            with transaction() as connection:
                driver = connection.connection.driver_connection
                if database.engine.name == "sqlite":
                    driver.set_progress_handler(lambda: work.append(1), 1)
                    yield connection
                    driver.set_progress_handler(None, 1)
                else:
                    work.append(-connection.scalar(sa.text(ITEM_ROWS_READ)))
                    yield connection
                    work.append(connection.scalar(sa.text(ITEM_ROWS_READ)))

        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "read", counted(database.read))
        patch.setattr(database, "write", counted(database.write))
        yield work


def test_one_more_item_costs_the_same_in_a_pool_twenty_times_the_size(tmp_path, monkeypatch):
    monkeypatch.setattr(reserve, "MAX_RESERVED", 10)
    project, costs = Project(tmp_path, create=True), []
    for size in (200, 4000):
        add_records(
            project, "text", [Record("", f"{size} {n}", group=f"{size} {n}") for n in range(size)]
        )
        if project.database.engine.name == "postgresql":
            with project.database.engine.connect() as connection:
                connection.exec_driver_sql("VACUUM ANALYZE items")  # As autovacuum soon would.
        start = project.facts().next_row
        drawn = next(n for n in range(10**6) if reserve.draw(0, f"{size}:{n}")[0] < 1e-4)
        with counting_work(project) as work:
            add_records(project, "text", [Record("", f"plain {size}")])
            add_records(project, "text", [Record("", f"labeled {size}", answer=said("a"))])
            add_records(project, "text", [Record("", f"drawn {size}", group=f"{size}:{drawn}")])
            sample = [Record("", f"declared {size}", answer=said("a"))]
            add_records(project, "text", sample, split="validation")
            assert len(catalog.rows_in(project, ["pool", "validation", "test"], start=start)) == 4
        costs.append(sum(work))
    assert 0 < costs[1] < 2 * costs[0]

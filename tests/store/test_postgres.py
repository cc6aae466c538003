"""Pairing a folder with a database, moving a project over, and locks that replicas share."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from fewlabel import demo
from fewlabel_learning.backup import back_up
from fewlabel_learning.status import status
from fewlabel_learning.versions import refits
from fewlabel_learning.versions.registry import Registry
from fewlabel_learning.versions.served import ServedModel
from fewlabel_models.atomic import PARTIAL
from fewlabel_models.errors import Conflict, FewlabelError, InvalidInput, Unavailable
from fewlabel_store.database import postgres_link, schema, transfer
from fewlabel_store.database.connections import Busy
from fewlabel_store.database.pairing import URL_VARIABLE
from fewlabel_store.files.sources.records import Record
from fewlabel_store.items import catalog
from fewlabel_store.items.intake import add_records
from fewlabel_store.labels import classes, history, leases, opinions
from fewlabel_store.project import STORE_FILE, Project
from tests import samples
from tests.answers import record
from tests.postgres import PASSWORD


@pytest.fixture
def released(tmp_path):
    """A SQLite project of store format 0001, with a model, disputes and a renamed class."""
    archive = Path(__file__).parents[1] / "formats" / "project-0001.tar.xz"
    shutil.unpack_archive(archive, tmp_path / "released", filter="data")
    return tmp_path / "released"


@pytest.fixture
def moved(released, postgres_url):
    transfer.move_to_postgres(released, postgres_url)
    with closing(Project(released)) as project:
        yield project


def contents(folder, **how):
    with closing(Project(folder, **how)) as project, project.database.read() as connection:
        return {
            name: sorted(
                repr(row._asdict() | {"pairing": None})
                for row in connection.execute(table.select())
            )
            for name, table in schema.metadata.tables.items()
        }


def test_a_moved_project_keeps_every_row_and_goes_on_learning(released, postgres_url, cli):
    before = contents(released, sqlite_only=True)
    assert "fewlabel move-to-postgres" in cli("status", "-p", released).err
    ran = cli("move-to-postgres", "-p", released, "--json")
    assert (ran.json["rows"]["items"], PASSWORD in ran.out + ran.err) == (60, False)
    assert contents(released) == before
    assert [path.name for path in released.glob(f"{STORE_FILE}*")] == [STORE_FILE]
    assert "in PostgreSQL already" in cli("move-to-postgres", "-p", released).err

    project = Project(released)
    record(project, [("t3", "a new class")], "second")
    assert history.undo(project.task(), "second") == "t3"
    assert refits.refit(ServedModel(project)).model_version == "v2"


def test_a_folder_opens_only_with_its_own_database(moved, cluster, tmp_path, monkeypatch):
    with pytest.raises(Conflict, match="is not empty"):
        Project(tmp_path / "other", create=True)
    monkeypatch.setenv(URL_VARIABLE, cluster.new_database())
    with pytest.raises(Conflict, match="is empty"):
        Project(moved.folder, create=True)
    Project(tmp_path / "other", create=True).close()
    with pytest.raises(Conflict, match="belongs to another project"):
        Project(moved.folder)
    monkeypatch.delenv(URL_VARIABLE)
    with pytest.raises(Conflict, match=f"Set {URL_VARIABLE}"):
        Project(moved.folder, create=True)


def test_a_move_refuses_an_unfit_database_and_a_project_in_use(released, cluster):
    cluster.run("CREATE TABLE invoices (id integer)")
    with pytest.raises(Conflict, match="is not empty"):
        transfer.move_to_postgres(released, cluster.url("postgres"))
    cluster.run("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    with pytest.raises(InvalidInput, match="UTF8"):
        transfer.move_to_postgres(released, cluster.url("latin"))
    with closing(Project(released)) as project:
        with pytest.raises(Conflict, match="Stop `fewlabel serve`"):
            transfer.move_to_postgres(released, cluster.new_database())
        assert status(project.task()).items == 60


@pytest.mark.parametrize("last_step", ["transfer._checksum", "pathlib.Path.replace"])
def test_a_killed_move_leaves_the_project_working_and_can_be_repeated(released, cluster, last_step):
    """Killed in the middle of copying, or between the commit and the folder's switch."""
    program = f"""
import os, pathlib, sys
from fewlabel_store.database import transfer
def dying(first, *rest, step={last_step}):
    if not rest or rest[0].name == {STORE_FILE!r}:
        os.kill(os.getpid(), 9)
    return step(first, *rest)
{last_step} = dying
transfer.move_to_postgres(pathlib.Path(sys.argv[1]), sys.argv[2])
"""
    url = cluster.new_database()
    assert subprocess.run([sys.executable, "-c", program, released, url]).returncode == -9
    with closing(Project(released)) as project:
        record(project, [("t40", "login")], "meanwhile")
    assert transfer.move_to_postgres(released, url).rows["labels"] > 12
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(URL_VARIABLE, url)
        assert "meanwhile" in "".join(contents(released)["labels"])
    assert not list(released.glob(f"{PARTIAL}*"))


def test_a_copy_taken_after_a_failed_move_cannot_overwrite_the_live_database(
    released, postgres_url, tmp_path
):
    with pytest.raises(Unavailable, match="authentication failed"):
        transfer.move_to_postgres(released, postgres_url.replace(PASSWORD, "wrong"))
    copy = shutil.copytree(released, tmp_path / "copy")
    transfer.move_to_postgres(released, postgres_url)
    record(Project(released), [("t40", "login")], "ann")
    with pytest.raises(Conflict, match="is not empty"):
        transfer.move_to_postgres(copy, postgres_url)


def test_a_copy_that_differs_is_discarded(released, cluster, monkeypatch):
    sums = iter(range(99))
    monkeypatch.setattr(transfer, "_checksum", lambda rows: next(sums))
    with pytest.raises(FewlabelError, match="differs from the original"):
        transfer.move_to_postgres(released, cluster.new_database())
    assert status(Project(released).task()).items == 60


def test_a_backup_is_a_sqlite_project_that_restores_only_to_an_empty_database(
    moved, postgres_url, cluster, tmp_path, monkeypatch
):
    record(moved, [("t40", "login")], "ann")
    before, backup = contents(moved.folder), tmp_path / "backup"
    back_up(moved, backup)
    assert contents(backup, sqlite_only=True) == before
    with pytest.raises(Conflict, match="is not empty"):
        transfer.move_to_postgres(backup, postgres_url)
    monkeypatch.setenv(URL_VARIABLE, url := cluster.new_database())
    transfer.move_to_postgres(backup, url)
    assert contents(backup) == before
    assert refits.refit(ServedModel(Project(backup))).promoted


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg", "postgresql+psycopg2"])
def test_the_usual_spellings_of_a_url_work(moved, postgres_url, monkeypatch, scheme):
    monkeypatch.setenv(URL_VARIABLE, postgres_url.replace("postgresql", scheme, 1))
    assert status(Project(moved.folder).task()).items == 60


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        ("zq-wrong", "authentication failed"),
        ("zq@zq", "%40"),
        ("zq/zq", "%2F"),
        ("zq%zq", "%25"),
    ],
)
def test_no_error_shows_the_password(moved, postgres_url, monkeypatch, cli, password, cause):
    monkeypatch.setenv(URL_VARIABLE, postgres_url.replace(PASSWORD, password))
    ran = cli("status", "-p", moved.folder)
    assert (ran.code, cause in ran.err, "zq" in ran.err) == (1, True, False)


def test_a_missing_extra_gives_the_install_command(moved, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(Conflict, match=r'pip install "\.\[postgres\]"'):
        Project(moved.folder)


def test_scratch_projects_stay_out_of_the_database(postgres_url, tiny_text_backbone, tmp_path, cli):
    demo._fresh_project(tmp_path / "demo").close()
    data = samples.ticket_csv(tmp_path / "data.csv", 30, labeled=30)
    how = ["--rounds", 1, "--backbone", tiny_text_backbone, "--json"]
    assert cli("simulate", data, data, *how).json["curve"]
    assert cli("add", data, "--json").json["added"] == 30  # It needs an empty database.


def test_the_demos_server_does_not_inherit_the_database(monkeypatch, cli):
    def stop_early(*_):
        raise Conflict(f"The workers would see {os.environ.get(URL_VARIABLE)}.")

    monkeypatch.setenv(URL_VARIABLE, "postgresql:///unused")
    monkeypatch.setattr(demo, "run_demo", stop_early)
    assert "would see None" in cli("demo", "--no-serve").err


def test_a_value_that_postgres_cannot_hold_costs_only_its_own_row(moved):
    wide = "".join(chr(0x20000 + 37 * n) for n in range(900))
    records = [Record("", "a", wide), Record("", "b", metadata={"x\0": 1}), Record("", "c")]
    outcomes = add_records(moved, "text", records).outcomes
    assert [each.status for each in outcomes] == ["rejected", "rejected", "added"]
    with pytest.raises(InvalidInput, match="NUL"):
        classes.declare(moved.task(), ["a\0b"])


def test_more_ids_than_one_statement_takes_can_be_looked_up(moved):
    assert len(catalog.describe(moved.task(), range(70_000))) == 60


def test_a_read_sees_one_moment_and_holds_up_no_writer(moved):
    count = sa.select(sa.func.count()).select_from(schema.labels)
    with moved.database.read() as connection:
        before = connection.scalar(count)
        assert record(moved, [("t40", "login")], "ann").stored == 1
        assert connection.scalar(count) == before


def test_a_slow_statement_is_not_taken_for_an_outage(moved):
    with moved.database.read() as connection:
        assert connection.scalar(sa.text("SELECT 1 FROM pg_sleep(2.5)")) == 1


def test_a_write_under_way_gives_up_on_a_frozen_server_and_stores_nothing(moved, cluster):
    before = contents(moved.folder)
    events = [opinions.event(row, "skip", "ann", "direct", task_id=1) for row in (40, 41)]
    with ExitStack() as outage:

        def write():
            with moved.database.write() as connection:
                outage.enter_context(cluster.frozen())
                connection.execute(sa.insert(schema.labels), events)

        with pytest.raises(Unavailable, match="cannot be used"):
            write()
    assert contents(moved.folder) == before


@pytest.mark.parametrize("step", ["fetch", "commit"])
def test_every_other_wait_for_a_frozen_server_ends_too(moved, cluster, monkeypatch, step):
    with ExitStack() as outage:

        def read():
            with moved.database.read() as connection:
                query = sa.select(schema.items).execution_options(yield_per=2)
                rows = connection.execute(query if step == "fetch" else sa.select(1))
                outage.enter_context(cluster.frozen())
                monkeypatch.setattr(postgres_link, "_PATIENCE_SECONDS", 0)
                monkeypatch.setattr(postgres_link, "_LONGEST_STATEMENT_SECONDS", 0)
                list(rows)

        with pytest.raises(Unavailable, match="stopped answering"):
            read()


def test_a_replica_whose_clock_is_ahead_respects_leases(moved, monkeypatch):
    assert leases.grant(moved.task(), {40: "herding"}, "ann", 60) == {40}
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3600)
    assert leases.grant(moved.task(), {40: "herding"}, "bob", 60) == set()


def test_racing_writers_lease_each_item_once(moved):
    picks = dict.fromkeys(range(30, 50), "herding")
    with ThreadPoolExecutor(8) as pool:
        granted = pool.map(lambda who: leases.grant(moved.task(), picks, who, 60), "abcdefgh")
    assert sorted(row for rows in granted for row in rows) == list(picks)


def test_a_lock_holds_on_a_volume_that_shares_no_file_locks(moved):
    other = Project(moved.folder)
    with moved.lock("refit"):
        shutil.rmtree(moved.folder / "locks")
        with pytest.raises(Busy), other.lock("refit", wait=False):
            pass
    with other.lock("refit", wait=False):
        other.confirm_lock("refit")


def test_a_refit_that_loses_its_lock_to_a_restart_publishes_nothing(moved, cluster, monkeypatch):
    record(moved, [("t40", "login")], "ann")
    other, judge = Project(moved.folder), refits.judge

    def overtaken(*arguments):
        monkeypatch.setattr(refits, "judge", judge)
        with cluster.stopped():
            shutil.rmtree(moved.folder / "locks")
        with ThreadPoolExecutor() as elsewhere:
            elsewhere.submit(refits.refit, ServedModel(other)).result()
            elsewhere.submit(Registry(other).roll_back).result()
        return judge(*arguments)

    monkeypatch.setattr(refits, "judge", overtaken)
    with pytest.raises(Unavailable, match="cannot be used"):
        refits.refit(ServedModel(moved))
    state = Registry(moved).serving()
    assert (Registry(moved).versions(), state.current, state.held) == (["v1", "v2"], "v1", True)


def test_a_job_that_publishes_nothing_outlasts_a_restart(moved, cluster):
    with moved.lock("train"), cluster.stopped():
        pass
    with moved.lock("train", wait=False):
        assert status(moved.task()).items == 60


def test_a_schema_that_was_never_made_is_named_as_the_cause(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv(URL_VARIABLE, cluster.url("postgres?options=-csearch_path%3Dunmade"))
    with pytest.raises(InvalidInput, match="CREATE SCHEMA"):
        Project(tmp_path, create=True)

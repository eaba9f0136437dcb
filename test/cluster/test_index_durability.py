"""Crashes, standbys, dumps and damaged pages, on real clusters."""

import os
import re
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from conftest import QUICK_DEVICES
from harness import data
from harness.cluster import Cluster, create_extensions, wait_for_replay, wait_for_worker, wait_until
from harness.database import DatabaseError
from reference import gaussian, raises
from scans import FORCE_INDEX, assert_nearest, build_in_parallel, indexed_table

PAGE = 8192


@pytest.fixture(params=["backend", *QUICK_DEVICES])
def place(request):
    return request.param


def connect(cluster, database="postgres"):
    db = cluster.connect(database)
    if "pgexact.device" in cluster.settings:
        wait_for_worker(db)
    return db


def make_tables(cluster):
    """A narrow table and one whose rows span pages. Returns their distances as SQL."""
    with cluster.connect() as db:
        create_extensions(db)
        tables = {
            ("t", 40): indexed_table(db, 1500, 40, "cosine"),
            ("wide", 9000): indexed_table(db, 20, 9000, "l2", "wide"),
        }
        for table, _ in tables:
            create = f"""CREATE INDEX {table}_filtered ON {table}
                         USING exact (e array_ip_ops, id, (id % 3), (id % 5), (id % 7), (-id))"""
            build_in_parallel(db, table, create, cluster)
        return tables


def churn(db, tables, seed):
    """Returns whether VACUUM took slots out of searches."""
    for table, dims in tables:
        db.run(f"DELETE FROM {table} WHERE id % 4 = {seed % 4}")
        db.run(f"VACUUM (INDEX_CLEANUP on) {table}")
        rows = gaussian(900 if dims < 100 else 30, dims, seed) + seed
        data.append(db, table, rows, first_id=seed * 10_000)
        db.run(f"INSERT INTO {table} VALUES ({-seed}, NULL)")
    data.append(db, "t", gaussian(9000, 40, seed + 50) + seed, first_id=seed * 1_000_000)
    db.run(f"DELETE FROM t WHERE id >= {seed * 1_000_000} AND id % 3000 > 0")
    slots = "SELECT slots FROM pgexact_indexes WHERE index = 't_filtered'::regclass"
    before = db.value(slots)
    db.run("VACUUM (INDEX_CLEANUP on) t")
    return db.value(slots) < before


def write_at_once(cluster, first_id):
    """Writers that keep each other waiting take a page each, and extend the file ahead."""

    def write(writer):
        with cluster.connect() as db:
            start = first_id + writer * 10_000
            data.append(db, "t", gaussian(3000, 40, start), first_id=start)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))


def embed_again(db, seed):
    """All rows move far away, so that the index takes another centre."""
    db.run(f"""UPDATE t SET e = ARRAY(SELECT x / 100 + sin(i * {seed})
                                      FROM unnest(e) WITH ORDINALITY AS u (x, i) ORDER BY i)
               WHERE e IS NOT NULL""")
    db.run("DELETE FROM t WHERE id > 99000000 AND id % 20 > 0")
    db.run("VACUUM (INDEX_CLEANUP on) t")


def widen_and_back(db):
    """Searches pass over the segments of the dimensions that the rows have left."""
    for change in ("e || 1::real", "e[:9000]"):
        db.run(f"""CREATE TEMP TABLE changed AS SELECT id, {change} FROM wide WHERE e IS NOT NULL;
                   DELETE FROM wide; INSERT INTO wide TABLE changed; DROP TABLE changed""")
        db.run("VACUUM (INDEX_CLEANUP on) wide")
        assert db.value("""SELECT bool_and(slots < 128 + live_rows) FROM pgexact_indexes
                           WHERE index::text LIKE 'wide%'""")


def check(db, tables):
    for (table, _), distance in tables.items():
        by_product = re.sub("<[-=]>", "<#>", distance)
        assert_nearest(db, by_product, "LIMIT 5", f"{table} WHERE id % 3 = 1 AND id > 4")
    return [assert_nearest(db, distance, "", table) for (table, _), distance in tables.items()]


def test_index_is_correct_after_crash_recovery(settings_for, place):
    with Cluster(settings_for(place) | {"wal_consistency_checking": "generic"}) as cluster:
        tables = make_tables(cluster)
        for seed in (1, 2):  # the first replays the build too
            with connect(cluster) as db, cluster.connect() as unfinished:
                db.run("DROP TABLE IF EXISTS u; CREATE UNLOGGED TABLE u AS TABLE t")
                db.run("CREATE INDEX ON u USING exact (e array_l2_ops)")
                write_at_once(cluster, seed * 100_000_000)
                embed_again(db, seed)
                widen_and_back(db)
                assert churn(db, tables, seed)
                unfinished.run("BEGIN; INSERT INTO t SELECT id + 500000, e FROM t LIMIT 50")
                churn(db, tables, seed + 10)
                expected = check(db, tables)
                os.kill(unfinished.pid, signal.SIGKILL)
                wait_until(lambda: cluster.log.read_text().count("redo done") == seed, "recovery")  # noqa: B023
            wait_until(cluster.accepts_connections, "the restart")
            with connect(cluster) as db:
                assert check(db, tables) == expected
                db.run("INSERT INTO u VALUES (1, '{1}')")
                assert assert_nearest(db, "e <-> '{0}'", table="u") == [1]


def test_index_is_correct_on_a_standby_and_after_promotion(settings_for, place):
    settings = settings_for(place) | {"wal_consistency_checking": "generic"}
    with Cluster(settings) as primary:
        tables = make_tables(primary)
        with (
            Cluster(settings, primary) as standby,
            connect(primary) as db,
            connect(standby) as standby_db,
        ):
            for seed in (1, 2, 3):
                if seed != 2:
                    write_at_once(primary, seed * 100_000_000)
                    embed_again(db, seed)
                    widen_and_back(db)
                assert churn(db, tables, seed)
                if seed == 2:
                    build_in_parallel(db, "t", "REINDEX TABLE t", primary)
                wait_for_replay(db, standby_db)
                assert list(map(sorted, check(standby_db, tables))) == list(
                    map(sorted, check(db, tables))
                )
            assert standby_db.value("SELECT pg_promote()")
            write_at_once(standby, 400_000_000)
            assert churn(standby_db, tables, 4)
            check(standby_db, tables)


def test_restored_dump_gives_the_same_rows():
    with Cluster() as cluster:
        tables = make_tables(cluster)
        cluster.run("pg_dump", "-Fc", "-Z0", "-f", "dump", "postgres")
        cluster.run("createdb", "restored")
        cluster.run("pg_restore", "--exit-on-error", "-d", "restored", "dump")
        with cluster.connect() as db, cluster.connect("restored") as restored:
            assert check(restored, tables) == check(db, tables)


def test_large_index_does_not_evict_other_shared_buffers():
    with (
        Cluster({"shared_buffers": "8MB", "effective_io_concurrency": 1}) as cluster,
        cluster.connect() as db,
    ):
        create_extensions(db)
        distance = indexed_table(db, 30_000, 400)
        db.run("CREATE TABLE hot AS SELECT generate_series(1, 20000)")
        reads = "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) TABLE hot"
        assert_nearest(db, distance)
        db.run(f"{reads};" * 5)
        for _ in range(5):
            db.run(f"SELECT id FROM t ORDER BY {distance} LIMIT 1")
        assert db.value(reads)[0]["Plan"]["Shared Read Blocks"] == 0


@pytest.fixture
def damaged():
    """Yields a function that indexes a table several times, and damages each index's file."""
    with Cluster({"ignore_checksum_failure": "on", "log_min_messages": "fatal"}) as cluster:

        def prepare(*damages):
            with cluster.connect() as db:
                create_extensions(db)
                paths = []
                for i, _ in enumerate(damages):
                    distance = indexed_table(db, 200, 100, table=f"t{i}")
                    db.run(f"INSERT INTO t{i} VALUES (-1, NULL)")
                    paths.append(db.value(f"SELECT pg_relation_filepath('t{i}_l2')"))
            cluster.stop()
            for path, damage in zip(paths, damages, strict=True):
                with open(cluster.data / path, "r+b") as file:
                    for offset, content in damage:
                        file.seek(offset)
                        file.write(content)
            cluster.start()
            db = cluster.connect()
            db.run(FORCE_INDEX)
            return db, distance

        yield prepare
        assert cluster.accepts_connections() and "reinitializing" not in cluster.log.read_text()


def test_damage_is_reported_and_reindex_repairs_it(damaged):
    cases = [
        ("0A000", "format version 99", [(48, struct.pack("=I", 99))]),
        ("XX002", "block 0", [(0, bytes(PAGE))]),
        ("XX002", "block 1", [(PAGE + 48, struct.pack("=d", np.nan))]),
        ("XX002", "block 2", [(2 * PAGE, bytes(PAGE))]),
    ]
    db, distance = damaged(*(damage for *_, damage in cases))
    with db:
        for i, (sqlstate, message, _) in enumerate(cases):
            with raises(sqlstate, message):
                db.run(f"SELECT id FROM t{i} ORDER BY {distance} LIMIT 1")
            db.run(f"REINDEX INDEX t{i}_l2")
            assert_nearest(db, distance, table=f"t{i}")


def test_random_damage_never_crashes(damaged):
    random = np.random.default_rng(0)

    def somewhere():
        block = random.choice([0, 0, 0, 2, 4, 5, 6, 7])
        return block * PAGE + random.integers(24, 150 if block == 0 else 1600)

    damages = [
        [(somewhere(), random.bytes(random.integers(1, 9))) for _ in range(2)] for _ in range(80)
    ]
    db, distance = damaged(*damages)
    refused = set()
    with db:
        for i, _ in enumerate(damages):
            for sql in (
                f"SELECT id FROM t{i} ORDER BY {distance}",
                f"INSERT INTO t{i} TABLE t{i}",
                f"DELETE FROM t{i} WHERE id % 2 <> 0",
                f"VACUUM t{i}",
            ):
                try:
                    db.run(sql)
                except DatabaseError as error:
                    refused.add(error.sqlstate)
    assert "XX002" in refused and "" not in refused

"""A partitioned table whose partitions are other tables of the same server, over postgres_fdw."""

from harness.database import Connection


def has_postgres_fdw(db: Connection) -> bool:
    return bool(db.run("SELECT FROM pg_available_extensions WHERE name = 'postgres_fdw'"))


def shard(db: Connection, name: str, tables: list[str], extension: str = "pgexact") -> None:
    """Table i must have the rows whose id is i modulo their number. Each gets a connection."""
    [(folder, port, database)] = db.run(
        """SELECT current_setting('unix_socket_directories'), current_setting('port'),
                  current_database()"""
    )
    db.run(f"""CREATE EXTENSION IF NOT EXISTS postgres_fdw;
               CREATE TABLE {name} (LIKE {tables[0]}) PARTITION BY LIST ((id % {len(tables)}))""")
    for i, table in enumerate(tables):
        db.run(f"""
            CREATE SERVER {name}_{i} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
              host '{folder}', port '{port}', dbname '{database}', extensions '{extension}',
              async_capable 'true', parallel_commit 'true');
            CREATE USER MAPPING FOR CURRENT_USER SERVER {name}_{i};
            CREATE FOREIGN TABLE {name}_{i} PARTITION OF {name} FOR VALUES IN ({i})
              SERVER {name}_{i} OPTIONS (table_name '{table}')""")

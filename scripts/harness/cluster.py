"""A cluster in a temporary folder, with its socket in that folder."""

import atexit
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from harness.database import Connection, DatabaseError

T = TypeVar("T")

_templates: dict[str, "Cluster"] = {}


def program(name: str) -> str:
    """A program of the staged installation, which scripts/common.sh makes."""
    return f"{os.environ['PGEXACT_BINDIR']}/{name}"


def wait_until(condition: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)
    return result


def _server_user() -> dict[str, Any]:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Cluster:
    """Started by `with`, and removed afterwards. With `primary`, a streaming standby of it."""

    def __init__(
        self,
        settings: Mapping[str, object] | None = None,
        primary: "Cluster | None" = None,
        data_name: str = "data",
        wrapper: Sequence[str] = (),
        before_exec: Callable[[], None] | None = None,
    ) -> None:
        """`wrapper` is a command that runs the server, and `before_exec` runs in its process."""
        self.folder = Path(tempfile.mkdtemp(prefix="pgexact-"))
        self.data = self.folder / data_name
        self.log, self._log_bytes_read = self.folder / "log", 0
        self.wrapper, self._before_exec = wrapper, before_exec
        self.settings = dict(settings or {})
        self.port = self.settings.get("port", 5432)
        self.server: subprocess.Popen[bytes] | None = None
        self._primary = primary
        if user := _server_user():
            os.chown(self.folder, user["user"], user["group"])

    def __enter__(self) -> "Cluster":
        try:
            if self._primary:
                source = str(self._primary.folder)
                # Without a slot, the primary may remove WAL that a slow standby still needs.
                slot = "-C", "-S", self.folder.name.replace("-", "_")
                self.run("pg_basebackup", "-h", source, "-D", self.data.name, "-RNcfast", *slot)
            else:
                self._initialise()
            own = {
                "listen_addresses": "",
                "unix_socket_directories": self.folder,
                "port": self.port,
            }
            defaults: dict[str, object] = {"fsync": "off"}
            # A cluster has no worker unless its settings ask for one.
            if "shared_preload_libraries" not in self.settings:
                defaults["pgexact.start_worker"] = "off"
            with open(self.data / "postgresql.conf", "a") as file:
                print("include 'staged.conf'", file=file)
                for name, value in (defaults | own | self.settings).items():
                    print(f"{name} = '{value}'", file=file)
            self.start()
        except BaseException:
            self.remove()
            raise
        return self

    def _initialise(self) -> None:
        """Copies a cluster that was made before, which is several times quicker."""
        bindir = os.environ["PGEXACT_BINDIR"]
        if bindir not in _templates:
            template = _templates[bindir] = Cluster()
            atexit.register(template.remove)
            template.run("initdb", "-N", "-U", "postgres", "-E", "UTF8", "--locale=C", "data")
        self.call("cp", "-a", str(_templates[bindir].data), str(self.data)).check_returncode()

    def __exit__(self, *_: object) -> None:
        self.remove()

    def remove(self) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    @contextmanager
    def upgraded(self, old_programs: str | None = None) -> Iterator["Cluster"]:
        """Takes this stopped cluster through pg_upgrade, to the environment's installation."""
        old_programs = old_programs or os.environ["PGEXACT_BINDIR"]
        control = self.call(f"{old_programs}/pg_controldata", str(self.data)).stdout
        checksums = "--disable" if re.search(r"checksum version: +0", control) else "--enable"
        with Cluster(self.settings) as new:
            new.stop()
            new.call(program("pg_checksums"), "-N", checksums, "data")  # fails if it is so already
            options = "-N", "-b", old_programs, "-B", os.environ["PGEXACT_BINDIR"]
            done = new.call(program("pg_upgrade"), *options, "-d", str(self.data), "-D", "data")
            if done.returncode != 0:
                logs = "".join(log.read_text()[-3000:] for log in new.data.rglob("*_dump_*.log"))
                raise RuntimeError(f"pg_upgrade failed: {done.stdout}{logs}")
            new.start()
            yield new

    def call(self, *command: str) -> subprocess.CompletedProcess[str]:
        """Runs a command as the server's user, set up to reach this cluster."""
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment(),
            capture_output=True,
            text=True,
            **_server_user(),
        )

    def run(self, name: str, *arguments: str) -> str:
        """Runs one of PostgreSQL's programs, which must succeed."""
        done = self.call(program(name), *arguments)
        if done.returncode != 0:
            raise RuntimeError(f"{name} failed: {done.stdout}{done.stderr}")
        return done.stdout

    def unread_log(self) -> str:
        """What the server has logged since the last call."""
        with open(self.log, "rb") as log:
            log.seek(self._log_bytes_read)
            text = log.read()
        self._log_bytes_read += len(text)
        return text.decode(errors="replace")

    def environment(self) -> dict[str, str]:
        """This process's, with nothing that could lead a client to another server."""
        kept = {k: v for k, v in os.environ.items() if not k.startswith("PG") or k == "PG_CONFIG"}
        return kept | {"PGHOST": str(self.folder), "PGPORT": str(self.port), "PGUSER": "postgres"}

    def connect(self, database: str = "postgres") -> Connection:
        return Connection(self.folder, str(self.port), "postgres", database)

    def start(self) -> None:
        """Starts the server of whichever installation the environment names now."""
        shutil.copyfile(os.environ["PGEXACT_SERVER_CONF"], self.data / "staged.conf")
        os.chown(self.data / "staged.conf", self.data.stat().st_uid, -1)
        with open(self.log, "ab") as log:
            self.server = subprocess.Popen(
                [*self.wrapper, program("postgres"), "-D", self.data],
                preexec_fn=self._before_exec,
                cwd=self.folder,
                env=self.environment(),
                stdout=log,
                stderr=log,
                **_server_user(),
            )
        wait_until(self.accepts_connections, "the server to start")

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        if self.server:
            self.server.send_signal(how)
            self.server.wait()
            self.server = None

    def accepts_connections(self) -> bool:
        if self.server is None or self.server.poll() is not None:
            raise RuntimeError(f"the server is not running:\n{self.log.read_text()}")
        try:
            self.connect().close()
        except DatabaseError:
            return False
        return True


def with_worker(device: str = "auto") -> dict[str, object]:
    return {"shared_preload_libraries": "pgexact", "pgexact.device": device}


def on_demand(settings: Mapping[str, object]) -> dict[str, object]:
    """The same settings, but for a worker that starts itself with no preload."""
    kept = {name: value for name, value in settings.items() if name != "shared_preload_libraries"}
    return kept | {"pgexact.start_worker": "on"}


def wait_for_worker(db: Connection, other_than: int = 0) -> int:
    """Returns the process id of the worker once it is ready. Starts one that waits for work."""

    def ready_pid() -> int | None:
        [(state, pid)] = db.run("SELECT state, pid FROM pgexact_worker")
        if state == "not started":
            db.run("""SET LOCAL pgexact.offload = always;
                      SELECT batch_distance('{0}', '{{1}}'); SELECT pgexact_stats_reset()""")
        return pid if state == "ready" and pid != other_than else None

    return wait_until(ready_pid, "the worker")


def wait_for_replay(primary: Connection, standby: Connection) -> None:
    """Waits for all that the primary has written. The transaction flushes VACUUM's WAL too."""
    primary.run("SELECT pg_logical_emit_message(true, 'flush', '')")
    written = primary.value("SELECT pg_current_wal_flush_lsn()")
    wait_until(lambda: standby.value("SELECT pg_last_wal_replay_lsn() >= $1", written), "replay")


def worker_address(cluster: "Cluster") -> str:
    """The abstract socket address of the cluster's running worker."""
    folder = cluster.data.stat()
    pattern = rf" @(pgexact/{folder.st_dev}/{folder.st_ino}/worker/\S+)"
    [name] = set(re.findall(pattern, Path("/proc/net/unix").read_text()))
    return f"\0{name}"


def private_memory(pid: int) -> int:
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("RssAnon"))


def has_pgvector(db: Connection) -> bool:
    return bool(db.run("SELECT FROM pg_available_extensions WHERE name = 'vector'"))


def create_extensions(db: Connection) -> None:
    db.run("CREATE EXTENSION pgexact")
    if has_pgvector(db):
        db.run("CREATE EXTENSION pgexact_vector CASCADE")

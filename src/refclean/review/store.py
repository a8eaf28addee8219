"""The review file: one SQLite database, opened for each operation and closed again."""

import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self
from weakref import finalize

from refclean.errors import ReviewFileError
from refclean.review.identity import Record
from refclean.review.journal import Entry

APPLICATION_ID = int.from_bytes(b"RFCL")
FORMAT_VERSION = 1
LOCK_WAIT_SECONDS = 30

# Ids and labels are in columns without a type, where SQLite keeps 7 and "7" apart.
_SCHEMA = """
CREATE TABLE polygons (
    key INTEGER PRIMARY KEY, id NOT NULL, label, attributes TEXT NOT NULL, geometry BLOB,
    crs INTEGER NOT NULL REFERENCES reference_systems
);
CREATE TABLE reference_systems (key INTEGER PRIMARY KEY, wkt TEXT NOT NULL UNIQUE);
CREATE TABLE entries (
    position INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, time TEXT NOT NULL,
    reviewer TEXT NOT NULL, writer TEXT NOT NULL, round INTEGER NOT NULL, action TEXT NOT NULL,
    reason TEXT NOT NULL, label, target TEXT REFERENCES entries (uid), polygons TEXT NOT NULL,
    replaces TEXT NOT NULL
);
CREATE TABLE results (
    kind TEXT NOT NULL, round INTEGER NOT NULL, name TEXT NOT NULL, content TEXT NOT NULL,
    PRIMARY KEY (kind, round, name)
)
"""


class Transaction:
    """The statements that can be run on an open review file."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    def polygons(self, skip: int) -> list[Record]:
        """The polygons after the first ``skip``. A polygon's key is its place, from 0."""
        query = """
            SELECT id, label, attributes, geometry, wkt
            FROM polygons JOIN reference_systems ON crs = reference_systems.key
            WHERE polygons.key >= ? ORDER BY polygons.key"""
        return [Record(*row) for row in self._db.execute(query, [skip])]

    def add_polygons(self, records: list[Record], first_key: int) -> None:
        self._db.executemany(
            "INSERT OR IGNORE INTO reference_systems (wkt) VALUES (?)",
            {(record.crs,) for record in records},
        )
        self._db.executemany(
            """INSERT INTO polygons
            VALUES (?, ?, ?, ?, ?, (SELECT key FROM reference_systems WHERE wkt = ?))""",
            ((key, *record) for key, record in enumerate(records, first_key)),
        )

    def entries(self, skip: int) -> list[Entry]:
        """The entries after the first ``skip``."""
        rows = self._db.execute("SELECT * FROM entries WHERE position >= ? ORDER BY 1", [skip])
        return [Entry._make([*row[1:-2], *map(tuple, map(json.loads, row[-2:]))]) for row in rows]

    def add_entries(self, entries: Iterable[Entry], first_position: int) -> None:
        rows = (
            (position, *entry[:-2], json.dumps(entry.polygons), json.dumps(entry.replaces))
            for position, entry in enumerate(entries, first_position)
        )
        self._db.executemany(f"INSERT INTO entries VALUES ({', '.join('?' * 12)})", rows)

    def result_names(self, kind: str) -> list[tuple[int, str]]:
        """The round and name of every stored result of one kind, in order."""
        query = "SELECT round, name FROM results WHERE kind = ? ORDER BY round, name"
        return self._db.execute(query, [kind]).fetchall()

    def result(self, kind: str, round: int, name: str) -> dict[str, Any]:
        query = "SELECT content FROM results WHERE kind = ? AND round = ? AND name = ?"
        return dict(json.loads(self._db.execute(query, [kind, round, name]).fetchone()[0]))

    def put_results(self, kind: str, round: int, named: Iterable[tuple[str, Any]]) -> None:
        rows = ((kind, round, name, json.dumps(content)) for name, content in named)
        self._db.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", rows)


class Store:
    """Opens a review file, or creates it. No handle stays open, so the file can be copied."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():
                path.touch()
        except OSError as error:
            raise ReviewFileError(
                f"Cannot create the review file {path}: {error.strerror}. "
                "Choose a folder that you can write to."
            ) from error
        with self._connected("BEGIN") as db:
            blank = self._is_blank(db)
        if blank:
            with self._connected("BEGIN IMMEDIATE") as db:
                self._create(db)

    @classmethod
    def temporary(cls) -> Self:
        """A new file, which is deleted once nothing uses the store."""
        folder = tempfile.mkdtemp(prefix="refclean-")
        store = cls(Path(folder) / "review")
        finalize(store, shutil.rmtree, folder, ignore_errors=True)
        return store

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        with self._connected("BEGIN") as db:
            yield Transaction(db)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """Lock out other writers. What is written is on disk when the block ends, or none of it."""
        # Another program may have switched to a write-ahead log, which is a second file.
        with self._connected("PRAGMA journal_mode = DELETE; BEGIN IMMEDIATE") as db:
            yield Transaction(db)

    def snapshot(self) -> Self:
        """A temporary copy of the file as it is at one moment, whoever else is writing to it."""
        twin = self.temporary()
        with self._connected("BEGIN") as db, closing(sqlite3.connect(twin.path)) as copy:
            db.backup(copy)
        return twin

    @contextmanager
    def _connected(self, begin: str) -> Iterator[sqlite3.Connection]:
        if not self.path.is_file():
            raise ReviewFileError(
                f"There is no review file at {self.path}. If it was moved, open it there."
            )
        try:
            connection = sqlite3.connect(self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None)
            with closing(connection):
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("PRAGMA fullfsync = ON")  # macOS needs it to reach the disk
                connection.executescript(begin)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            cause = getattr(error, "sqlite_errorname", "")
            if cause.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise self._not_ours(f"is damaged or is not a review file ({error})") from error
            advice = (
                "Close the other program that has it open."
                if cause.startswith("SQLITE_BUSY")
                else "Check that the file and its folder can be written to, and the disk has room."
            )
            raise ReviewFileError(
                f"Cannot use the review file {self.path}: {error}. Nothing was changed. {advice}"
            ) from error

    def _is_blank(self, db: sqlite3.Connection) -> bool:
        """Tell an empty file from a review file, and refuse anything else."""
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or tables):
            return True
        if application != APPLICATION_ID:
            raise self._not_ours("is not a review file")
        if version > FORMAT_VERSION:
            raise ReviewFileError(
                f"{self.path} has format version {version}, and this release of refclean reads up "
                f"to {FORMAT_VERSION}. Upgrade refclean to open it."
            )
        return False

    def _create(self, db: sqlite3.Connection) -> None:
        if not self._is_blank(db):  # another kernel came first
            return
        for statement in _SCHEMA.split(";"):
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _not_ours(self, problem: str) -> ReviewFileError:
        return ReviewFileError(
            f"{self.path} {problem}. It was left as it is. "
            "Give a new name, such as study.refclean, to start a review."
        )

"""The review file: one SQLite database, opened for each operation and closed again."""

import json
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import Any, Self
from uuid import uuid4
from weakref import finalize

from refclean.core import output
from refclean.errors import OutputError, ReviewFileError
from refclean.review.identity import Record
from refclean.review.state import Contents, Entry, Result
from refclean.review.views import View

APPLICATION_ID = int.from_bytes(b"RFCL")
LOCK_WAIT_SECONDS = 30

# Ids and labels are in columns without a type, where SQLite keeps 7 and "7" apart.
_VERSION_1 = """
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
_VERSION_2 = """
CREATE TABLE views (name TEXT PRIMARY KEY, content TEXT NOT NULL);
ALTER TABLE entries ADD COLUMN view TEXT NOT NULL DEFAULT '';
ALTER TABLE entries ADD COLUMN details TEXT NOT NULL DEFAULT 'null';
ALTER TABLE results RENAME TO old_results;
CREATE TABLE results (
    kind TEXT NOT NULL, round INTEGER NOT NULL, name TEXT NOT NULL, content TEXT NOT NULL,
    digest TEXT NOT NULL, PRIMARY KEY (kind, round, name, digest)
);
INSERT INTO results SELECT *, '' FROM old_results ORDER BY kind, round, name;
DROP TABLE old_results;
CREATE TABLE last_write (token TEXT NOT NULL);
INSERT INTO last_write VALUES (hex(randomblob(16)))
"""
#: Each leads from the version before it. A new file takes them all.
_MIGRATIONS = (_VERSION_1, _VERSION_2)
FORMAT_VERSION = len(_MIGRATIONS)


class ReviewFile:
    """No handle stays open, so the file can be copied, and other kernels may write to it."""

    def __init__(self, path: Path) -> None:
        self.path, self._contents, self._token = path, Contents(), ""

    @classmethod
    def open_or_create(cls, path: Path | None) -> Self:
        """Without a path, the file is deleted once nothing uses it."""
        file = cls(path or Path(tempfile.mkdtemp(prefix="refclean-")) / "review")
        if path is None:
            finalize(file, shutil.rmtree, file.path.parent, ignore_errors=True)
        file.create()
        return file

    def create(self) -> bool:
        """Make the file unless it is there. It appears whole, so an empty one is never ours."""

        def write(draft: Path) -> None:
            with closing(sqlite3.connect(draft)) as db:
                db.executescript(f"BEGIN; PRAGMA application_id = {APPLICATION_ID}")
                _migrate(db, 0)
                db.commit()

        try:
            return output.create(self.path, write)
        except (OutputError, OSError, sqlite3.Error) as error:
            raise ReviewFileError(
                f"Cannot create the review file {self.path}: {error.__cause__ or error}. "
                "Choose a folder that you can write to."
            ) from error

    def read(self) -> Contents:
        """What the file holds. One of an earlier version is read as it is, and stays so."""
        with self._connected("BEGIN") as db:
            self._catch_up(db)
        return self._contents

    @contextmanager
    def adding(self) -> Iterator[tuple[Contents, Contents]]:
        """Lock out other writers, and give what the file holds and an empty `Contents` to fill.

        That is on disk when the block ends, or none of it.
        """
        # Another program may have switched to a write-ahead log, which is a second file.
        with self._connected("PRAGMA journal_mode = DELETE; BEGIN IMMEDIATE") as db:
            version, new = self._catch_up(db), Contents()
            yield self._contents, new
            if new == Contents():
                return
            _migrate(db, version)
            _insert(db, new, len(self._contents.records), len(self._contents.entries))
            db.execute("UPDATE last_write SET token = ?", [token := uuid4().hex])
        self._contents, self._token = self._contents.plus(new), token

    def snapshot(self) -> Self:
        """A temporary copy of the file as it is at one moment, whoever else is writing to it."""
        twin = self.open_or_create(None)
        with self._connected("BEGIN") as db, closing(sqlite3.connect(twin.path)) as copy:
            db.backup(copy)
        return twin

    def _catch_up(self, db: sqlite3.Connection) -> int:
        """Read the file again if another has written to it, and return its format version."""
        version, status = self._version(db), self.path.stat()
        token = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if version > 1:
            (token,) = db.execute("SELECT token FROM last_write").fetchone()
        if token != self._token:
            old, now = self._contents, _select(db, version)
            grown = now.records[: len(old.records)], now.entries[: len(old.entries)]
            if grown != (old.records, old.entries):
                raise ReviewFileError(
                    f"{self.path} was replaced by another file. Open it again with rc.Review."
                )
            self._contents, self._token = now, token
        return version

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

    def _version(self, db: sqlite3.Connection) -> int:
        query = "SELECT * FROM pragma_application_id, pragma_user_version"
        application, version = db.execute(query).fetchone()
        if not self.path.stat().st_size:
            raise self._not_ours("is empty, as after a copy that failed, and so no review file")
        if application != APPLICATION_ID:
            raise self._not_ours("is not a review file")
        if version > FORMAT_VERSION:
            raise ReviewFileError(
                f"{self.path} has format version {version}, and this release of refclean reads up "
                f"to {FORMAT_VERSION}. Upgrade refclean to open it."
            )
        return int(version)

    def _not_ours(self, problem: str) -> ReviewFileError:
        return ReviewFileError(
            f"{self.path} {problem}. It was left as it is. "
            "Give a new name, such as study.refclean, to start a review."
        )


def _migrate(db: sqlite3.Connection, version: int) -> None:
    for number, script in enumerate(_MIGRATIONS[version:], version + 1):
        for statement in script.split(";"):  # executescript would end the transaction
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {number}")


def _select(db: sqlite3.Connection, version: int) -> Contents:
    systems = dict(db.execute("SELECT key, wkt FROM reference_systems"))  # each is held once
    polygons = db.execute("SELECT id, label, attributes, geometry, crs FROM polygons ORDER BY key")
    views = db.execute("SELECT * FROM views ORDER BY rowid") if version > 1 else ()
    return Contents(
        records=[Record._make((*row, systems[crs])) for *row, crs in polygons],
        views={name: View(name, **json.loads(content)) for name, content in views},
        entries=[_entry(*row[1:]) for row in db.execute("SELECT * FROM entries ORDER BY position")],
        results=[Result(*row) for row in db.execute("SELECT * FROM results ORDER BY rowid")],
    )


def _entry(*columns: Any) -> Entry:
    """Version 1 lacks the last columns."""
    entry: Any = Entry(*columns)
    texts = entry.polygons, entry.replaces, entry.details or "null"
    polygons, replaces, details = map(json.loads, texts)
    return Entry._replace(entry, polygons=(*polygons,), replaces=(*replaces,), details=details)


def _insert(db: sqlite3.Connection, new: Contents, first_key: int, first_position: int) -> None:
    systems = {(record.crs,) for record in new.records}
    db.executemany("INSERT OR IGNORE INTO reference_systems (wkt) VALUES (?)", systems)
    db.executemany(
        """INSERT INTO polygons
        VALUES (?, ?, ?, ?, ?, (SELECT key FROM reference_systems WHERE wkt = ?))""",
        ((key, *record) for key, record in enumerate(new.records, first_key)),
    )
    for view in new.views.values():
        content = {"polygons": view.polygons, "labels": view.labels, "imagery": view.imagery}
        db.execute("INSERT OR IGNORE INTO views VALUES (?, ?)", [view.name, json.dumps(content)])
    for position, entry in enumerate(new.entries, first_position):
        texts: Any = {n: json.dumps(getattr(entry, n)) for n in ("polygons", "replaces", "details")}
        row = position, *entry._replace(**texts)
        db.execute(f"INSERT INTO entries VALUES ({', '.join('?' * len(row))})", row)
    results = map(astuple, new.results)
    db.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?)", results)

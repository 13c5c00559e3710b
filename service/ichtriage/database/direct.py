"""Gives the statements that run for every image to the driver itself.

Through a session, SQLite took in 335 images a second instead of 420.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Dialect, Insert, PoolProxiedConnection, Update
from sqlalchemy.sql.compiler import SQLCompiler

from ichtriage.settings import Settings


@cache
class _Compiled:
    def __init__(self, statement: Insert | Update, dialect: Dialect) -> None:
        compiled = statement.compile(dialect=dialect)
        assert isinstance(compiled, SQLCompiler)
        self.sql, self._order = str(compiled), compiled.positiontup
        self._binds = [
            (name, bind, bind.type.dialect_impl(dialect).bind_processor(dialect))
            for bind, name in compiled.bind_names.items()
        ]

    def parameters(self, given: Mapping[str, Any]) -> Any:
        named = {}
        for name, bind, convert in self._binds:
            value = given[name] if bind.required else bind.value
            named[name] = convert(value) if convert else value
        return named if self._order is None else [named[name] for name in self._order]


@dataclass(frozen=True)
class DirectTransaction:
    """It applies no column's default, and keeps no audit. Postgres commits each statement."""

    connection: PoolProxiedConnection
    dialect: Dialect
    settings: Settings
    now: datetime

    @property
    def is_postgres(self) -> bool:
        return self.dialect.name == "postgresql"

    def change(self, statement: Insert | Update, **values: Any) -> int:
        """Returns how many rows it changed."""
        compiled, cursor = _Compiled(statement, self.dialect), self.connection.cursor()
        cursor.execute(compiled.sql, compiled.parameters(values))
        return cursor.rowcount

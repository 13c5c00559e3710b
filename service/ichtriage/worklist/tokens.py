"""Bearer tokens. Only their hashes are stored."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, select

from ichtriage.errors import IchtriageError, NotFoundError
from ichtriage.roles import Role
from ichtriage.worklist.database import Transaction
from ichtriage.worklist.tables import Token

PREFIX = "ich_"


@dataclass(frozen=True)
class Caller:
    name: str
    role: Role


def _digest(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def _valid(tx: Transaction) -> ColumnElement[bool]:
    return Token.revoked_at.is_(None) & (Token.expires_at > tx.now)


def create(tx: Transaction, name: str, role: Role, lifetime: timedelta) -> str:
    """Tokens of one name are one person, as when a token is replaced before it expires."""
    if not re.fullmatch(r"\w[\w .@'-]{0,63}", name):
        raise IchtriageError("a token's name has up to 64 letters, digits, spaces and . @ ' - _")
    token = PREFIX + secrets.token_urlsafe(32)
    tx.session.add(
        Token(
            name=name,
            role=role,
            sha256=_digest(token),
            created_at=tx.now,
            expires_at=tx.now + lifetime,
        )
    )
    tx.audit(None, "token_created", name=name, role=role)
    return token


def revoke(tx: Transaction, name: str) -> None:
    named = tx.session.scalars(select(Token).where(Token.name == name, _valid(tx))).all()
    if not named:
        raise NotFoundError(f"no valid token is named {name!r}")
    for token in named:
        token.revoked_at = tx.now
    tx.audit(None, "token_revoked", name=name)


def valid(tx: Transaction) -> Sequence[Token]:
    return tx.session.scalars(select(Token).where(_valid(tx)).order_by(Token.id)).all()


def identify(tx: Transaction, token: str) -> Caller | None:
    found = select(Token.name, Token.role).where(Token.sha256 == _digest(token), _valid(tx))
    row = tx.session.execute(found).first()
    return Caller(row.name, Role(row.role)) if row else None

"""Who is calling, and what they may do."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ichtriage.roles import Role
from ichtriage.settings import Settings
from ichtriage.worklist import tokens
from ichtriage.worklist.database import Database, Transaction
from ichtriage.worklist.tokens import Caller

VIEWERS = (Role.VIEWER, Role.READER, Role.ADMIN)

_bearer = HTTPBearer(auto_error=False, description="From `ichtriage token create`, or from OIDC.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


def _unauthorised(cause: str) -> HTTPException:
    return HTTPException(401, cause, headers={"WWW-Authenticate": "Bearer"})


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        self._issuer = None
        if settings.oidc_jwks_url:
            from ichtriage.api.oidc import Issuer  # Its cryptography costs 9 MB.

            self._issuer = Issuer(settings)

    def require(
        self, tx: Transaction, credentials: HTTPAuthorizationCredentials | None, *roles: Role
    ) -> Caller:
        if credentials is None:
            raise _unauthorised(
                "send Authorization: Bearer TOKEN; `ichtriage token create` makes one"
            )
        token = credentials.credentials
        issuer = None if token.startswith(tokens.PREFIX) else self._issuer
        caller = issuer.identify(token) if issuer else tokens.identify(tx, token)
        if caller is None:
            raise _unauthorised("the token is unknown, expired or revoked")
        if caller.role not in roles:
            raise HTTPException(403, f"this needs the role {' or '.join(roles)}")
        return caller


@dataclass(frozen=True)
class Access:
    """An authenticated request's way to the database."""

    caller: Caller
    database: Database

    @property
    def is_admin(self) -> bool:
        return self.caller.role is Role.ADMIN

    @property
    def is_blinded(self) -> bool:
        return self.database.settings.blinded_mode and not self.is_admin

    def refuse_if_blinded(self) -> None:
        if self.is_blinded:
            raise HTTPException(403, "in blinded mode, this is for admins only")


def _needing(*roles: Role) -> Any:
    def access(request: Request, credentials: Credentials) -> Access:
        database: Database = request.app.state.database
        with database.read() as tx:
            return Access(
                request.app.state.authenticator.require(tx, credentials, *roles), database
            )

    return Depends(access)


Anyone = Annotated[Access, _needing(*Role)]
Viewer = Annotated[Access, _needing(*VIEWERS)]
Reader = Annotated[Access, _needing(Role.READER, Role.ADMIN)]
Admin = Annotated[Access, _needing(Role.ADMIN)]
Overreader = Annotated[Access, _needing(Role.OVERREADER, Role.ADMIN)]
Sender = Annotated[Access, _needing(Role.SENDER, Role.ADMIN)]
Monitor = Annotated[Access, _needing(Role.METRICS, *VIEWERS)]

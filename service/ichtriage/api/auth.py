"""Who is calling, and what they may do."""

from dataclasses import dataclass
from typing import Annotated, Any

import jwt
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ichtriage.roles import Role
from ichtriage.settings import Settings
from ichtriage.worklist import tokens
from ichtriage.worklist.database import Database, Transaction
from ichtriage.worklist.tokens import Caller

# Never a shared-secret algorithm: the issuer's public key would then sign tokens.
ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA"]
VIEWERS = (Role.VIEWER, Role.READER, Role.ADMIN)

_bearer = HTTPBearer(auto_error=False, description="From `ichtriage token create`, or from OIDC.")
Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]


def _unauthorised(cause: str) -> HTTPException:
    return HTTPException(401, cause, headers={"WWW-Authenticate": "Bearer"})


class Authenticator:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        url = settings.oidc_jwks_url
        self._keys = jwt.PyJWKClient(str(url), timeout=5) if url else None

    def require(
        self, tx: Transaction, credentials: HTTPAuthorizationCredentials | None, *roles: Role
    ) -> Caller:
        if credentials is None:
            raise _unauthorised(
                "send Authorization: Bearer TOKEN; `ichtriage token create` makes one"
            )
        token = credentials.credentials
        is_ours = token.startswith(tokens.PREFIX) or self._keys is None
        caller = tokens.identify(tx, token) if is_ours else self._from_oidc(token)
        if caller is None:
            raise _unauthorised("the token is unknown, expired or revoked")
        if caller.role not in roles:
            raise HTTPException(403, f"this needs the role {' or '.join(roles)}")
        return caller

    def _from_oidc(self, token: str) -> Caller | None:
        assert self._keys is not None
        try:
            claims = jwt.decode(
                token,
                self._keys.get_signing_key_from_jwt(token),
                algorithms=ALGORITHMS,
                issuer=self._settings.oidc_issuer,
                audience=self._settings.oidc_audience,
                options={"require": ["exp", "sub"]},
                leeway=30,
            )
        except jwt.PyJWKClientConnectionError:
            raise HTTPException(503, "cannot fetch the OIDC issuer's keys") from None
        except jwt.PyJWTError:
            return None
        path = self._settings.oidc_role_claim
        granted: Any = claims
        for key in [path] if path in claims else path.split("."):
            granted = granted.get(key) if isinstance(granted, dict) else None
        names = granted if isinstance(granted, list) else str(granted).split()
        role = next((role for role in Role if role in names or f"ichtriage-{role}" in names), None)
        if role is None:
            raise HTTPException(403, f"the token's claim '{path}' names no role of ours")
        # Stored names have no colon, so an issuer's user never passes for a token's holder.
        return Caller(f"oidc:{claims.get('preferred_username') or claims['sub']}"[:128], role)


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

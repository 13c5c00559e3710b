"""Every setting. Each is an `ICHTRIAGE_*` variable, and docs/settings.md is made from here."""

import re
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

import tzlocal
from pydantic import (
    Base64Bytes,
    BeforeValidator,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from ichtriage.errors import IchtriageError

PREFIX = "ICHTRIAGE_"
T = TypeVar("T")


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _pattern(value: Any) -> Any:
    try:
        return re.compile(value, re.IGNORECASE) if isinstance(value, str) else value
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from error


Several = Annotated[list[T], NoDecode, BeforeValidator(_split)]
Pattern = Annotated[re.Pattern[str], BeforeValidator(_pattern)]
Port = Annotated[int, Field(ge=1, le=65535)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
AeTitle = Annotated[str, StringConstraints(pattern=r"^[ -\[\]-~]{1,16}$", strip_whitespace=True)]
Address = Annotated[str, StringConstraints(pattern=r"^[^\s@]+:\d{1,5}$")]
DicomAddress = Annotated[str, StringConstraints(pattern=r"^[^@\\]{1,16}@[^\s@]+:\d{1,5}$")]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    data_dir: Path = Path("ichtriage-data")
    """Holds the spool, and the database unless `DATABASE_URL` is set. Private to its owner."""
    database_url: SecretStr | None = None
    """Postgres, as `postgresql://user:password@host/name`. Unset: SQLite in the data folder."""
    redis_url: SecretStr | None = None
    """Wakes workers through rq, as `redis://host:6379/0`. Unset: a pipe in the data folder."""
    spool_url: str | None = None
    """A shared folder, or `s3://bucket/prefix`. Unset: `spool` in the data folder."""
    timezone: ZoneInfo = Field(default_factory=tzlocal.get_localzone)
    """For DICOM and HL7 times that carry no offset, as `Europe/Oslo`. Unset: the machine's."""

    log_level: Literal["info", "warning", "error"] = "info"
    """Logs are JSON lines on standard error."""

    host: str = "127.0.0.1"
    """The address that the DICOM, HL7 and HTTP ports bind to."""
    dicom_port: Port = 11112
    """C-STORE and C-ECHO."""
    http_port: Port = 8000
    """The API and the pages."""
    hl7_port: Port | None = None
    """HL7 over MLLP. Unset: off."""
    ae_title: AeTitle = "ICHTRIAGE"
    """Senders must call this title, or one of `STAT_AE_TITLES`."""
    stat_ae_titles: Several[AeTitle] = []
    """Studies sent to these called titles are ordered stat, as `ICHTRIAGE_STAT`."""
    allowed_ae_titles: Several[AeTitle] = []
    """Calling titles that may send, as `PACS,CT1`. Unset: any."""
    allowed_networks: Several[IPv4Network | IPv6Network] = []
    """Who may reach the DICOM and HL7 ports, as `192.0.2.0/24`. `0.0.0.0/0` allows everyone."""
    dicom_tls_cert: FilePath | None = None
    """A PEM certificate chain, which makes the DICOM port speak TLS only."""
    dicom_tls_key: FilePath | None = None
    """Its key, if that is in another file."""
    dicom_tls_client_ca: FilePath | None = None
    """Senders must show a certificate that this authority signed."""
    https_cert: FilePath | None = None
    """A PEM certificate chain, which makes the HTTP port speak TLS only."""
    https_key: FilePath | None = None
    """Its key, if that is in another file."""
    cors_origins: Several[str] = []
    """Web origins that may call the API, as `https://ris.example.org`."""
    oidc_issuer: str | None = None
    """Accept access tokens from this issuer. Needs `OIDC_JWKS_URL` and `OIDC_AUDIENCE`."""
    oidc_jwks_url: HttpUrl | None = None
    """Where the issuer publishes its keys."""
    oidc_audience: str | None = None
    """The `aud` that a token must name."""
    oidc_role_claim: str = "roles"
    """The claim that holds the role, with dots for nesting, as `realm_access.roles`."""

    max_associations: int = Field(default=100, ge=1, le=400)
    """Open connections on the DICOM port, and on the HL7 port. The longest idle makes way."""
    idle_timeout_s: Positive = 120
    """A DICOM connection that is silent for so long is closed."""
    max_images_per_study: int = Field(default=20_000, ge=1)
    """Further images of a study are refused."""
    min_free_mb: int = Field(default=1024, ge=0)
    """New images are refused while the spool's disk has less free."""
    retention_days: Positive = 7
    """Images are purged this long after a study's last one, unless they are still needed."""

    model: str = "default"
    """A shipped bundle, `default` or `open`, or the folder of your own."""
    decider: Literal["locator", "papers"] = "locator"
    """`papers` lets the mean of `cnn3d` and `kmc` decide alone. It is much less accurate."""
    threads: int | None = Field(default=None, ge=1)
    """For inference. Unset: the cores within the container's limit, up to 8."""
    include_series: Pattern | None = None
    """Score axial series whose description matches, whatever their kernel or contrast tags."""
    exclude_series: Pattern | None = None
    """Never score series whose description matches this regular expression, as `spine|sinus`."""
    quiet_s: Positive = 2
    """Any verdict but a positive waits until no image has come for so long."""
    lease_s: Positive = 8
    """Another worker takes a study over this long after its worker's last heartbeat."""
    scoring_deadline_s: Positive = 300
    """A worker that spends longer on one study exits, to be restarted."""
    max_attempts: int = Field(default=5, ge=1)
    """A study whose scoring is cut short so many times in a row is `failed`."""

    claim_minutes: Positive = 30
    """A reader's claim lapses after this, unless it is renewed."""
    shadow_mode: bool = False
    """Score, but bump nothing and send nothing. An admin can also switch it through the API."""
    blinded_mode: bool = False
    """Readers and viewers see stat, but nothing that tells why."""
    bleeds_first: bool = False
    """Put suspected bleeds ahead of other stat studies. Ignored in blinded mode."""
    known_bleed_hours: Positive | None = None
    """No bump if a report confirmed a bleed in this patient so recently, and it has not grown."""
    max_wait_minutes: Positive | None = None
    """A routine study that has waited so long is ordered among the stat ones."""
    emergency_is_stat: bool = True
    """HL7 patient class `E` makes a study stat."""

    webhook_urls: Several[HttpUrl] = []
    """Each gets a signed POST for every alert. Needs `WEBHOOK_SECRET`."""
    webhook_secret: SecretStr | None = None
    """`whsec_` and at least 24 random bytes in base64, as Standard Webhooks has it."""
    hl7_destinations: Several[Address] = []
    """MLLP receivers of alerts, as `ris.example.org:2575`."""
    hl7_alert: Literal["oru", "order"] = "oru"
    """Send an observation, or an order change to priority S. Blinded mode sends the latter."""
    hl7_template: FilePath | None = None
    """A Jinja template to use in place of the shipped one."""
    pacs_destinations: Several[DicomAddress] = []
    """Each gets a structured report and a key image, as `PACS@pacs.example.org:104`."""
    reminder_minutes: Positive = 30
    """A bleed that is still unread after this raises a second alert."""

    @model_validator(mode="after")
    def _check_groups(self) -> Self:
        oidc = self.oidc_issuer, self.oidc_jwks_url, self.oidc_audience
        if any(oidc) and not all(oidc):
            raise ValueError("OIDC needs all of OIDC_ISSUER, OIDC_JWKS_URL and OIDC_AUDIENCE")
        if (self.dicom_tls_key or self.dicom_tls_client_ca) and not self.dicom_tls_cert:
            raise ValueError("DICOM TLS needs DICOM_TLS_CERT")
        if self.https_key and not self.https_cert:
            raise ValueError("HTTPS needs HTTPS_CERT")
        if self.webhook_urls and len(self.webhook_key) < 24:
            raise ValueError("webhooks need WEBHOOK_SECRET: whsec_ and 24 or more bytes in base64")
        return self

    @classmethod
    def load(cls, **options: Any) -> Self:
        """From the environment, overridden by those `options` that are not None."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            where = f"{PREFIX}{str(fault['loc'][0]).upper()}" if fault["loc"] else "settings"
            raise IchtriageError(f"{where}: {fault['msg'].removeprefix('Value error, ')}") from None

    @property
    def webhook_key(self) -> bytes:
        secret = self.webhook_secret.get_secret_value() if self.webhook_secret else ""
        return TypeAdapter(Base64Bytes).validate_python(secret.removeprefix("whsec_"))

    @property
    def destinations(self) -> dict[str, str]:
        """Each destination's address by its name. A URL may hold a secret, so names do not."""
        named = {f"hl7:{address}": address for address in self.hl7_destinations}
        named |= {f"pacs:{address}": address for address in self.pacs_destinations}
        for url in self.webhook_urls:
            name = f"webhook:{url.host}:{url.port}"
            twins = sum(known.partition("#")[0] == name for known in named)
            named[f"{name}#{twins + 1}" if twins else name] = str(url)
        return named

    @property
    def quiet(self) -> timedelta:
        return timedelta(seconds=self.quiet_s)

    @property
    def binds_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def allows_peer(self, address: str) -> bool:
        peer = ip_address(address.removeprefix("::ffff:"))
        return not self.allowed_networks or any(peer in net for net in self.allowed_networks)

    def make_data_dir(self) -> Path:
        try:
            self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.data_dir.stat().st_mode & 0o077:
                self.data_dir.chmod(0o700)
        except OSError as error:
            raise IchtriageError(
                f"cannot use {self.data_dir} as a private data folder: {error.strerror}"
            ) from error
        return self.data_dir

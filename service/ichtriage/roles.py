from enum import StrEnum


class Role(StrEnum):
    """From the most powerful down."""

    ADMIN = "admin"
    READER = "reader"
    VIEWER = "viewer"
    OVERREADER = "overreader"
    SENDER = "sender"
    METRICS = "metrics"

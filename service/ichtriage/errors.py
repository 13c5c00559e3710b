class IchtriageError(Exception):
    """A fault that the user can mend. The message is one line that names the cause."""


class NotFoundError(IchtriageError):
    """The thing asked for does not exist."""


class ConflictError(IchtriageError):
    """The action does not fit the present state, as when another reader holds the study."""

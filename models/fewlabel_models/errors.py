"""Failures that a user can act on. Each message names the cause and the remedy."""


class FewlabelError(Exception):
    """Shown as one plain message by the command line, and as `status` and `code` over HTTP."""

    status = 500
    code = "failed"


class InvalidInput(FewlabelError):
    status = 400
    code = "invalid_input"


class Forbidden(FewlabelError):
    status = 403
    code = "forbidden"


class NotFound(FewlabelError):
    status = 404
    code = "not_found"


class Conflict(FewlabelError):
    """The request is well formed, but the project is not in a state to answer it."""

    status = 409
    code = "conflict"


class TooLarge(FewlabelError):
    status = 413
    code = "too_large"


class Unavailable(FewlabelError):
    """Worth retrying shortly."""

    status = 503
    code = "unavailable"

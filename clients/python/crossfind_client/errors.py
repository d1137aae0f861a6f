"""What the client raises."""

import json

import httpx

from crossfind_client.records import Answer, Job


class CrossfindError(Exception):
    pass


class Unreachable(CrossfindError):
    """No complete reply arrived. `__cause__` is httpx's error."""


class JobFailed(CrossfindError):
    def __init__(self, job: Job) -> None:
        causes = [job.error] if job.error else [failure.message for failure in job.failed[:3]]
        super().__init__(" ".join(causes) or f"The job was {job.status}.")
        self.job = job


class ApiError(CrossfindError):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(f"{param}: {message}" if param else message)
        self.status, self.message, self.param, self.code = status, message, param, code


class InvalidInput(ApiError):
    pass


class Unauthorized(ApiError):
    pass


class Forbidden(ApiError):
    pass


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    pass


class Unavailable(ApiError):
    """The server is busy, or its model is loading or failing."""


class AnswerFailed(CrossfindError):
    """The language model has failed. `partial` has the hits, and as much of the answer as had come."""

    def __init__(self, message: str, code: str, partial: Answer) -> None:
        super().__init__(message)
        self.message, self.code, self.partial = message, code, partial


_BY_STATUS: dict[int, type[ApiError]] = {
    **dict.fromkeys((400, 413), InvalidInput),
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    412: Conflict,
    **dict.fromkeys((429, 503), Unavailable),
}


def refusal(reply: httpx.Response) -> ApiError:
    """Returns the error for a failed reply whose body has been read. The error's `code` is None if the server is not crossfind."""
    try:
        error = json.loads(reply.content)["error"]
        return _BY_STATUS.get(reply.status_code, ApiError)(
            reply.status_code, error["message"], error["param"], error["code"]
        )
    except (ValueError, LookupError, TypeError):
        return ApiError(
            reply.status_code, f"{reply.url.host} answered {reply.status_code} {reply.reason_phrase}."
        )

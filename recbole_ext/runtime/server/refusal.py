"""A reply that says no."""

import json

from starlette.responses import Response

_LONGEST_DETAIL = 2000


class Refused(Exception):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


def refusal(status: int, detail: str) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    return Response(json.dumps({"detail": detail[:_LONGEST_DETAIL]}), status, headers, "application/json")

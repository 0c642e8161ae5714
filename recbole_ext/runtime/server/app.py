"""The server's routes."""

import json
import os
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Event, Thread

import torch
from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer

from recbole_ext.common.errors import RecboleExtError
from recbole_ext.inference.recommender import Recommender
from recbole_ext.runtime.server import answers, bodies, limits
from recbole_ext.runtime.server.current import CurrentModel
from recbole_ext.runtime.server.guard import Guard
from recbole_ext.runtime.server.lanes import Lanes
from recbole_ext.runtime.server.parsing import Body, parse
from recbole_ext.runtime.server.refusal import refusal
from recbole_ext.training.own_code import register_from
from recbole_ext.version import VERSION

TOKEN, SETTINGS = "RECBOLE_EXT_TOKEN", "RECBOLE_EXT_SERVER"
# A small request gives up Python's lock hundreds of times. Beside a large one, it waits so long each time.
_SECONDS_BETWEEN_SWITCHES = 0.0005
_ABOUT = (
    f"A body has at most {limits.MOST_BYTES:,} bytes, {limits.MOST_USERS:,} users or items to list for, "
    f"{limits.MOST_ROWS:,} rows in a table, and {limits.MOST_VALUES:,} values in where. k is at most "
    f"{limits.MOST_K:,}, and a reply has at most {limits.MOST_LISTED:,} rows."
)


def from_environment() -> FastAPI:
    """Uvicorn calls this in each worker."""
    settings = json.loads(os.environ[SETTINGS])
    sys.setswitchinterval(_SECONDS_BETWEEN_SWITCHES)
    if settings["workers"] > 1:
        register_from([Path(path) for path in settings["models_from"]])
        torch.set_num_threads(max(1, torch.get_num_threads() // settings["workers"]))
    return create_app(CurrentModel(Path(settings["model"])), os.environ.get(TOKEN) or None)


def create_app(current: CurrentModel, token: str | None) -> FastAPI:
    @asynccontextmanager
    async def following(app: FastAPI) -> AsyncIterator[None]:
        stopped = Event()
        Thread(target=current.follow, args=(stopped,), daemon=True).start()
        yield
        stopped.set()

    app = FastAPI(
        title="recbole-ext", version=VERSION, description=_ABOUT, lifespan=following, redoc_url=None
    )
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(RecboleExtError, lambda _, error: refusal(400, str(error)))
    lanes = Lanes()

    def add_route(name: str, kind: type[Body], plan: Callable[[Body, Recommender], answers.Job]) -> None:
        """The page of docs describes it with the docstring of `plan`."""
        schema = {"application/json": {"schema": kind.model_json_schema()}}

        @app.post(
            f"/{name}",
            name=name,
            description=plan.__doc__,
            openapi_extra={"requestBody": {"required": True, "content": schema}},
            response_model=bodies.Reply,
            responses={status: {"model": bodies.Refusal} for status in (400, 401, 408, 413, 422, 503)},
            # This only lets the page of docs send the token, which `Guard` checks.
            dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
        )
        async def answer(request: Request) -> Response:
            content = await request.body()

            def read() -> answers.Job:
                return plan(parse(content, request.headers.get("content-type", ""), kind), current.model)

            # FastAPI would read even a large body in the event loop, and hold up every connection.
            size = len(content) / limits.SMALL_BYTES
            job = read() if size <= 1 else await lanes.of(size).run(read, request.is_disconnected)
            lane = lanes.of(max(size, job.size))
            reply = await lane.run(lambda: job.reply(current.model), request.is_disconnected)
            return Response(reply, media_type="application/json")

    @app.get("/health")
    async def health() -> bodies.Health:
        """Which model is served, and since when."""
        return bodies.Health(status="ok", model=repr(current.model).strip("<>"), loaded_at=current.loaded_at)

    add_route("recommend", bodies.Recommend, answers.recommend)
    add_route("similar", bodies.Similar, answers.similar)
    add_route("predict", bodies.Predict, answers.predict)
    return app

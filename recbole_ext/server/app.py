"""The server's routes."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Event, Thread
from typing import Any

import pandas as pd
import torch
from anyio import to_thread
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer

from recbole_ext.data.ids import listed_ids
from recbole_ext.errors import RecboleExtError, SettingError
from recbole_ext.server import bodies
from recbole_ext.server.current import CurrentModel
from recbole_ext.server.guard import Guard
from recbole_ext.sources.columns import column_key, wanted_names
from recbole_ext.training.own_code import register_from
from recbole_ext.version import VERSION

TOKEN, SETTINGS = "RECBOLE_EXT_TOKEN", "RECBOLE_EXT_SERVER"
# With two, one long request holds up no other. More only contend for Python's lock.
_THREADS = 2
_ABOUT = (
    f"A body has at most {bodies.MOST_BYTES:,} bytes, {bodies.MOST_USERS:,} users or items to list for, and "
    f"{bodies.MOST_ROWS:,} rows in a table. k is at most {bodies.MOST_K:,}, and a reply has at most "
    f"{bodies.MOST_LISTED:,} rows."
)


def from_environment() -> FastAPI:
    """Uvicorn calls this in each worker."""
    settings = json.loads(os.environ[SETTINGS])
    if settings["workers"] > 1:
        register_from([Path(path) for path in settings["models_from"]])
        torch.set_num_threads(max(1, torch.get_num_threads() // settings["workers"]))
    return create_app(CurrentModel(Path(settings["model"])), os.environ.get(TOKEN) or None)


def create_app(current: CurrentModel, token: str | None) -> FastAPI:
    @asynccontextmanager
    async def following(app: FastAPI) -> AsyncIterator[None]:
        to_thread.current_default_thread_limiter().total_tokens = _THREADS
        stopped = Event()
        Thread(target=current.follow, args=(stopped,), daemon=True).start()
        yield
        stopped.set()

    app = FastAPI(
        title="recbole-ext", version=VERSION, description=_ABOUT, lifespan=following, redoc_url=None
    )
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(RecboleExtError, lambda _, error: _json({"detail": str(error)}, 400))
    app.add_exception_handler(RequestValidationError, _refuse_body)
    route: dict[str, Any] = {
        "response_model": bodies.Rows,
        "responses": {status: {"model": bodies.Refusal} for status in (400, 401, 413, 422)},
        # This only lets the page of docs send the token, which `Guard` checks.
        "dependencies": [Depends(HTTPBearer(auto_error=False))] if token else [],
    }

    @app.get("/health")
    async def health() -> bodies.Health:
        """Which model is served, and since when."""
        return bodies.Health(status="ok", model=repr(current.model).strip("<>"), loaded_at=current.loaded_at)

    @app.post("/recommend", **route)
    def recommend(body: bodies.Recommend) -> Response:
        """The best items for each of `users`, or for the newcomers in `history`."""
        model, history = current.model, None if body.history is None else _frame(body.history)
        if history is not None:
            owners = [column for column in history if column_key(column) in wanted_names("user_id", None)]
            count = max((history[column].nunique() for column in owners), default=1)
        else:
            count = len(model.users if body.users is None else listed_ids(body.users))
        _check_size(count, body.k)
        return _rows(model.recommend(**body.model_dump(exclude={"history"}), history=history))

    @app.post("/similar", **route)
    def similar(body: bodies.Similar) -> Response:
        """The items most like each of `items`."""
        _check_size(len(listed_ids(body.items)), body.k)
        return _rows(current.model.similar_items(**dict(body)))

    @app.post("/predict", **route)
    def predict(body: bodies.Predict) -> Response:
        """Each row of `frame`, with its `prediction`."""
        frame = _frame(body.frame)
        return _rows(frame.assign(prediction=current.model.predict(frame)) if body.frame else frame)

    return app


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """As objects, or one missing id would turn the others into floats."""
    return pd.DataFrame(rows, dtype=object)


def _check_size(lists: int, k: int) -> None:
    if lists > bodies.MOST_USERS or lists * k > bodies.MOST_LISTED:
        raise SettingError(
            f"The request is for {lists:,} lists of {k:,}, but the limits are {bodies.MOST_USERS:,} lists "
            f"and {bodies.MOST_LISTED:,} rows. Name fewer users, or lower k."
        )


def _rows(table: pd.DataFrame) -> Response:
    # JSON has no NaN, and pandas would round the scores.
    columns = {
        name: [cell if cell == cell else None for cell in cells.tolist()] for name, cells in table.items()
    }
    return _json(
        {"rows": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}
    )


def _json(content: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _refuse_body(request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    # Of a value's several allowed types, the one that it came nearest to says most.
    problem = min(error.errors(), key=lambda each: each["type"].endswith("_type"))
    if problem["type"] == "json_invalid" or len(problem["loc"]) < 2:
        return _json({"detail": "The body must be a JSON object, sent as application/json."}, 422)
    return _json({"detail": f"{problem['loc'][1]}: {problem['msg']}. /docs has the arguments."}, 422)

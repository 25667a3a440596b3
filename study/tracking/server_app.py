"""Asks for a token in front of MLflow's web application, since every user of a machine can reach its loopback."""

import asyncio
import secrets
from collections.abc import Callable

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_REFUSAL = "Open the whole link that `study ui` printed. It has a token, which changes each time.\n"


def guarded(app: ASGIApp, token: str, port: int, save: Callable[[], None]) -> ASGIApp:
    """The token comes in the link, and then in a cookie. `save` is called before a change is confirmed."""
    cookie = f"medsweep-{port}"  # A browser has one set of cookies for all ports.

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = (request.query_params.get("token", ""), request.cookies.get(cookie, ""), bearer)
        in_link, *others = (secrets.compare_digest(text.encode(errors="replace"), token.encode()) for text in given)
        if not in_link and not any(others):
            await PlainTextResponse(_REFUSAL, 401)(scope, receive, send)
            return

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                if in_link:
                    headers = MutableHeaders(scope=message)
                    headers.append("Set-Cookie", f"{cookie}={token}; Path=/; HttpOnly; SameSite=Strict")
                    headers["Referrer-Policy"] = "same-origin"
                if scope["method"] != "GET":
                    await asyncio.to_thread(save)
            await send(message)

        await app(scope, receive, answer)

    return guard

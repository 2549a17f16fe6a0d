# mypy: allow-untyped-decorators
"""Restate's server on its default store, and a Python service: a `ctx.run` for each job."""

import asyncio
import json
import subprocess
import urllib.request

import restate
from common import (
    ITEMS,
    SHAPE,
    WIDTH,
    N,
    Result,
    await_port,
    done,
    job,
    join,
    patiently,
    ready,
)
from hypercorn.asyncio import serve
from hypercorn.config import Config

SERVER = [
    *("restate-server", "--no-logo", "--base-dir", "store", "--node-name", "bench"),
    *("--listen-mode", "tcp", "--bind-ip", "127.0.0.1", "--advertised-host", "127.0.0.1"),
    *("--log-filter", "error"),
]
ONCE = {"idempotency-key": "bench"}
service = restate.Service("Bench")
slots = asyncio.Semaphore(WIDTH)


async def limited_job(n: int) -> Result:
    async with slots:
        return await asyncio.to_thread(job, n)


@service.handler()
async def run(context: restate.Context, request: Result) -> Result:
    result = request
    if SHAPE == "chain":
        for _ in range(N):
            result = await context.run_typed("job", job, n=result["n"])
    else:
        pending = [context.run_typed("job", limited_job, n=n) for n in ITEMS]
        result = await context.run_typed("join", join, results=[await each for each in pending])
    return result


@service.handler()
async def ping(context: restate.Context, request: Result) -> Result:
    return request


def post(port: int, path: str, body: object, headers: dict[str, str]) -> Result:
    headers = {"content-type": "application/json", **headers}
    url = f"http://127.0.0.1:{port}{path}"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    reply: Result = json.load(urllib.request.urlopen(request))
    return reply


def client() -> None:
    await_port(9080)
    patiently(lambda: post(9070, "/deployments", {"uri": "http://127.0.0.1:9080"}, {}))
    # The ports open before the partitions can take work.
    patiently(lambda: post(8080, "/Bench/ping", {}, ONCE))
    ready()
    done(post(8080, "/Bench/run", {"n": 0}, ONCE))


async def main() -> None:
    config = Config.from_mapping(bind=["127.0.0.1:9080"], loglevel="ERROR")
    await serve(restate.app([service]), config, shutdown_trigger=lambda: asyncio.to_thread(client))


with subprocess.Popen(SERVER, stdin=subprocess.DEVNULL, stdout=2) as server:
    try:
        asyncio.run(main())
    finally:
        server.terminate()

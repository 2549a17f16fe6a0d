# mypy: allow-untyped-decorators
"""Temporal's development server on a SQLite file, and a Python worker: an activity for each job.

It is given SQLite's write-ahead log and no limit on polling, which are faster than its defaults.
"""

import asyncio
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

from common import ITEMS, SHAPE, WIDTH, N, Result, T, await_port, done, job, join, ready
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

# Temporal notices a lost activity only when this runs out.
TIMEOUT = timedelta(seconds=2)
AT_ONCE = RetryPolicy(initial_interval=timedelta(milliseconds=1), backoff_coefficient=1)
SERVER = [
    *("temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1"),
    *("--db-filename", "store.db", "--log-level", "error"),
    *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"),
    *("--dynamic-config-value", "history.transferProcessorMaxPollRPS=10000"),
    # The default refuses a fan-out of more than 2,000.
    *("--dynamic-config-value", f"limit.numPendingActivities.error={N + 2000}"),
]


@activity.defn
def job_activity(n: int) -> Result:
    return job(n)


@activity.defn
def join_activity(results: list[Result]) -> Result:
    return join(results)


async def call(function: Callable[[T], Result], argument: T) -> Result:
    result: Result = await workflow.execute_activity(
        function, argument, start_to_close_timeout=TIMEOUT, retry_policy=AT_ONCE
    )
    return result


@workflow.defn
class Bench:
    @workflow.run
    async def run(self) -> Result:
        if SHAPE == "fan-out":
            results = await asyncio.gather(*(call(job_activity, n) for n in ITEMS))
            return await call(join_activity, results)
        result = {"n": 0}
        for _ in range(N):
            result = await call(job_activity, result["n"])
        return result


async def connect() -> Client:
    """The port opens a moment before the server calls itself healthy."""
    for _ in range(500):
        with suppress(RuntimeError):
            return await Client.connect("127.0.0.1:7233")
        await asyncio.sleep(0.02)
    return await Client.connect("127.0.0.1:7233")


async def main() -> None:
    client = await connect()
    async with Worker(
        client,
        task_queue="bench",
        workflows=[Bench],
        activities=[job_activity, join_activity],
        activity_executor=ThreadPoolExecutor(WIDTH),
        max_concurrent_activities=WIDTH,
        workflow_runner=UnsandboxedWorkflowRunner(),
    ):
        await asyncio.to_thread(ready)
        with suppress(WorkflowAlreadyStartedError):
            once = WorkflowIDReusePolicy.REJECT_DUPLICATE
            await client.start_workflow(
                Bench.run, id="bench", task_queue="bench", id_reuse_policy=once
            )
        done(await client.get_workflow_handle("bench").result())


with subprocess.Popen(SERVER, stdin=subprocess.DEVNULL, stdout=2) as server:
    try:
        await_port(7233)
        asyncio.run(main())
    finally:
        server.terminate()

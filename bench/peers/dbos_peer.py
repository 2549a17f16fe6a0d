# mypy: allow-untyped-decorators
"""DBOS on SQLite: a step for each job.

It is given SQLite's write-ahead log, which is faster than its default, and concurrent steps for
the fan-out, which cost less than a DBOS queue.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import closing

from common import ITEMS, SHAPE, WIDTH, N, Result, T, done, job, join, ready
from dbos import DBOS, SetWorkflowID

with closing(sqlite3.connect("store.db")) as store:
    store.execute("PRAGMA journal_mode = WAL")

DBOS(
    config={
        "name": "bench",
        "system_database_url": "sqlite:///store.db",
        "application_version": "1",
        "enable_otlp": False,
        "log_level": "WARNING",
    }
)
slots = asyncio.Semaphore(WIDTH)


@DBOS.step()
def job_step(n: int) -> Result:
    return job(n)


@DBOS.step()
async def limited_step(work: Callable[[T], Result], argument: T) -> Result:
    async with slots:
        return await asyncio.to_thread(work, argument)


@DBOS.workflow()
def chain() -> Result:
    result = {"n": 0}
    for _ in range(N):
        result = job_step(result["n"])
    return result


@DBOS.workflow()
async def fan_out() -> Result:
    results = await asyncio.gather(*(limited_step(job, n) for n in ITEMS))
    joined: Result = await limited_step(join, results)
    return joined


DBOS.launch()  # Also recovers an interrupted workflow.
ready()
if DBOS.get_workflow_status("bench"):
    done(DBOS.retrieve_workflow("bench").get_result(polling_interval_sec=0.05))
else:
    with SetWorkflowID("bench"):
        done(chain() if SHAPE == "chain" else asyncio.run(fan_out()))
DBOS.destroy()

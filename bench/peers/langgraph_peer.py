"""LangGraph with SqliteSaver and durability="sync": a node's run for each job."""

import operator
from typing import Annotated, TypedDict

from common import ITEMS, SHAPE, WIDTH, N, Result, done, job, join, ready
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Send


class State(TypedDict):
    n: int
    results: Annotated[list[Result], operator.add]


graph = StateGraph(State)
if SHAPE == "chain":
    graph.add_node("job", lambda state: job(state["n"]))
    graph.add_edge(START, "job")
    graph.add_conditional_edges("job", lambda state: "job" if state["n"] < N else END)
else:
    graph.add_node("job", lambda state: {"results": [job(state["n"])]})
    graph.add_node("join", lambda state: join(state["results"]))
    graph.add_conditional_edges(START, lambda _: [Send("job", {"n": n}) for n in ITEMS])
    graph.add_edge("job", "join")

config = {
    "configurable": {"thread_id": "bench"},
    "recursion_limit": N + 10,
    "max_concurrency": WIDTH,
}
with SqliteSaver.from_conn_string("store.db") as saver:
    app = graph.compile(checkpointer=saver)
    start = None if saver.get(config) else {"n": 0}
    ready()
    done(app.invoke(start, config, durability="sync"))

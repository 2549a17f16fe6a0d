#!/usr/bin/env python3
"""Requests a second through `sekisho gate`, beside LiteLLM and TensorZero.

    python3 bench/gate.py [--peers VENV] [rates] [streams] [conversation]

Needs `wrk` (the load), `nginx` (the provider, which answers at once) and a release build. VENV is a
virtual environment with `litellm[proxy]==1.108.22` and `tensorzero==2026.6.0`; a peer that is not
in it is left out. The contestants take turns, and each figure is the median of the rounds.
Sekisho counts and logs every send, LiteLLM counts every send, and TensorZero does neither.

`streams` and `conversation` show whether Sekisho's time and memory grow faster than its work.
"""

import argparse
import asyncio
import http.client
import json
import os
import resource
import secrets
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from pydoc_data.topics import topics

HERE = Path(__file__).resolve().parent
TOKEN = "sk-" + secrets.token_hex(16)
MESSAGE_BYTES = 2000
# (messages in a request, whether every request has new text)
WORKLOADS = [(1, False), (1, True), (200, False), (200, True)]
STREAMS, EVENTS, EVENT_SECONDS = (100, 1000), 50, 0.02
TURNS = (50, 500)
HEADERS = {"authorization": f"Bearer {TOKEN}", "content-type": "application/json"}

NGINX = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; client_body_buffer_size 2m; client_max_body_size 2m;
    keepalive_requests 10000000;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {
        listen 127.0.0.1:PORT;
        # The mirror makes nginx read the whole body before it answers.
        location / { mirror /drop; try_files /none @reply; }
        location = /drop { internal; return 204; }
        location @reply {
            default_type application/json;
            return 200 '{"id":"c","object":"chat.completion","created":1,"model":"gpt-4o",
"choices":[{"index":0,"message":{"role":"assistant","content":"ok"},"finish_reason":"stop"}],
"usage":{"prompt_tokens":1,"completion_tokens":1,"total_tokens":2}}';
        }
    }
}
"""

TENSORZERO_CONFIG = """
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false
[models.mock]
routing = ["mock"]
[models.mock.providers.mock]
type = "openai"
model_name = "gpt-4o"
api_base = "UPSTREAM"
api_key_location = "none"
"""

# TensorZero's Python package starts its Rust gateway, on a port of its own choice.
TENSORZERO_START = """
import signal, openai, tensorzero
client = openai.OpenAI(api_key="unused", base_url="UPSTREAM")
client = tensorzero.patch_openai_client(client, config_file="tensorzero.toml", async_setup=False)
print(client.base_url, file=open("url", "w"), flush=True)
signal.pause()
"""


@dataclass
class Contestant:
    name: str
    base_url: str
    pid: int
    model: str = "gpt-4o"
    log: Path | None = None

    @property
    def url(self) -> str:
        return self.base_url.rstrip("/") + "/chat/completions"

    def status(self, text: str) -> int:
        """Zero if it does not answer."""
        body = {"model": self.model, "messages": [{"role": "user", "content": text}]}
        request = urllib.request.Request(self.url, json.dumps(body).encode(), HEADERS)
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(request, timeout=60) as reply:
                return int(reply.status)
        except urllib.error.HTTPError as error:
            return error.code
        except OSError:
            return 0

    def cpu_seconds(self) -> float:
        # The clock that `clock_getcpuclockid` names.
        return time.clock_gettime(~self.pid << 3 | 2)

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1000

    def wait_until_up(self) -> None:
        next(_ for _ in patiently(self.name) if self.status("hello") == 200)

    def check_recorded(self, sends: int) -> None:
        if self.log and self.log.read_bytes().count(b'"complete"') < sends:
            sys.exit(f"{self.name} answered requests that it did not record")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def patiently(what: str) -> Iterator[None]:
    for _ in range(1200):
        yield
        time.sleep(0.1)
    sys.exit(f"{what} did not start")


@contextmanager
def running(folder: Path, *command: str | Path, **env: str) -> Iterator[int]:
    """Runs a server with no environment but `env`, and gives its process id."""
    env |= {"HOME": str(folder), "PATH": os.defpath, "DO_NOT_TRACK": "1"}
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=env, stdout=quiet, stderr=quiet) as process:
        try:
            yield process.pid
        finally:
            process.kill()


def start_provider(stack: ExitStack, folder: Path, nginx: str) -> Contestant:
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)))
    server = running(folder, nginx, "-p", ".", "-e", "stderr", "-c", "nginx.conf")
    return Contestant("no proxy", f"http://127.0.0.1:{port}/v1", stack.enter_context(server))


def start_sekisho(stack: ExitStack, folder: Path, upstream: str, binary: Path) -> Contestant:
    address, log = f"127.0.0.1:{free_port()}", folder / "sends.jsonl"
    env = {"SEKISHO_GATE_TOKEN": TOKEN, "OPENAI_BASE_URL": upstream}
    env["OPENAI_API_KEY"] = "sk-" + secrets.token_hex(24)
    server = running(folder, binary, "gate", "--listen", address, "--log", log, **env)
    url = f"http://{address}/openai/v1"
    return Contestant("Sekisho", url, stack.enter_context(server), log=log)


def start_litellm(stack: ExitStack, folder: Path, upstream: str, peers: Path) -> Contestant:
    port = str(free_port())
    model = {
        "model_name": "gpt-4o",
        "litellm_params": {"model": "openai/gpt-4o", "api_base": upstream, "api_key": "unused"},
        "model_info": {"max_input_tokens": 128_000},
    }
    config = {
        "model_list": [model],
        "router_settings": {"enable_pre_call_checks": True, "num_retries": 0},
        "litellm_settings": {"telemetry": False},
    }
    (folder / "litellm.yaml").write_text(json.dumps(config))
    server = running(
        folder,
        peers / "bin/litellm",
        *("--config", "litellm.yaml", "--host", "127.0.0.1", "--port", port),
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOG="ERROR",
        LITELLM_MODE="PRODUCTION",
        LITELLM_MASTER_KEY=TOKEN,
    )
    return Contestant("LiteLLM", f"http://127.0.0.1:{port}/v1", stack.enter_context(server))


def start_tensorzero(stack: ExitStack, folder: Path, upstream: str, peers: Path) -> Contestant:
    (folder / "tensorzero.toml").write_text(TENSORZERO_CONFIG.replace("UPSTREAM", upstream))
    script, url = TENSORZERO_START.replace("UPSTREAM", upstream), folder / "url"
    pid = stack.enter_context(running(folder, peers / "bin/python", "-c", script))
    next(_ for _ in patiently("TensorZero") if url.exists() and url.read_text())
    return Contestant("TensorZero", url.read_text().strip(), pid, "tensorzero::model_name::mock")


def write_texts(folder: Path) -> None:
    """Prose and code from Python's own library, escaped for JSON, for `gate.lua` to cut up."""
    sources = sorted(Path(os.__file__).parent.glob("[a-m]*.py"))
    texts = {
        "prose": " ".join(" ".join(topics.values()).split()),
        "code": "".join(source.read_text() for source in sources),
    }
    for name, text in texts.items():
        (folder / name).write_text(json.dumps(text)[1:-1])


def measure(
    contestant: Contestant, folder: Path, workload: tuple[int, bool], seconds: int
) -> tuple[float, float]:
    """Requests a second at 8 connections, and the contestant's CPU milliseconds for each."""
    messages, unseen = workload
    contestant.status("hello")  # Waits out what its last turn left queued.
    if contestant.log:
        os.truncate(contestant.log, 0)
    cpu = contestant.cpu_seconds()
    command = ["wrk", "-t1", "-c8", f"-d{seconds}s", "--timeout=60s", f"-s{HERE / 'gate.lua'}"]
    command += [contestant.url, "--", TOKEN, contestant.model, str(messages), str(MESSAGE_BYTES)]
    command += [str(secrets.randbelow(2**31)) if unseen else "repeat"]
    output = subprocess.check_output(command, cwd=folder, text=True)
    requests, errors, microseconds = map(int, output.splitlines()[-1].split())
    cpu = contestant.cpu_seconds() - cpu
    if errors or not requests:
        sys.exit(f"{contestant.name}: {errors} errors in {requests} requests")
    contestant.check_recorded(requests)
    return requests / microseconds * 1e6, cpu / requests * 1e3


def rates(args: argparse.Namespace, folder: Path, provider: Contestant) -> None:
    with ExitStack() as stack:
        upstream = provider.base_url
        contestants = [start_sekisho(stack, folder, upstream, args.binary)]
        for package, start in [("litellm", start_litellm), ("tensorzero", start_tensorzero)]:
            if args.peers and any(args.peers.glob(f"lib/*/site-packages/{package}")):
                contestants.append(start(stack, folder, upstream, args.peers.resolve()))
            else:
                print(f"{package} is left out: it is not in --peers", file=sys.stderr)
        contestants.append(provider)
        for contestant in contestants:
            contestant.wait_until_up()
            counts = contestant.name in ("Sekisho", "LiteLLM")
            if counts and contestant.status(" word" * 130_000) != 400:
                sys.exit(f"{contestant.name} let 130,000 tokens through, so it is not counting")

        print("| Body | Text | Proxy | Requests/s | CPU ms each | Sekisho's rate to it |")
        print("| --- | --- | --- | --: | --: | --: |")
        for workload in WORKLOADS:
            turns = defaultdict(list)
            for contestant in contestants * args.rounds:
                turns[contestant.name].append(measure(contestant, folder, workload, args.seconds))
            medians = {name: [*map(statistics.median, zip(*each))] for name, each in turns.items()}
            body = f"{workload[0] * MESSAGE_BYTES // 1000} KB"
            text = "unseen" if workload[1] else "repeated"
            for name, (rate, cpu) in medians.items():
                ratio = medians["Sekisho"][0] / rate
                print(f"| {body} | {text} | {name} | {rate:,.0f} | {cpu:.3f} | {ratio:.2f} |")
            sys.stdout.flush()


@contextmanager
def warm_sekisho(folder: Path, upstream: str, binary: Path) -> Iterator[Contestant]:
    """A new gate that has loaded its tokenizer for one send, which it had to refuse."""
    (folder / "sends.jsonl").unlink(missing_ok=True)
    with ExitStack() as stack:
        gate = start_sekisho(stack, folder, upstream, binary)
        next(_ for _ in patiently(gate.name) if gate.status(" word" * 130_000) == 400)
        # The peak starts afresh, without what loading took.
        Path(f"/proc/{gate.pid}/clear_refs").write_text("5")
        yield gate


async def hold_streams(gate: Contestant, listener: socket.socket, count: int) -> float:
    """Opens the streams at once, and none is answered until all have arrived: the seconds to that."""
    arrived: list[float] = []
    all_arrived = asyncio.Event()
    word = b'data: {"choices":[{"index":0,"delta":{"content":" word"}}]}\n\n'
    end = b'data: {"choices":[],"usage":{"prompt_tokens":1,"completion_tokens":1}}\n\ndata: [DONE]\n\n'

    async def provide(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b'"stream": true}')
        arrived.append(time.monotonic())
        if len(arrived) == count:
            all_arrived.set()
        await all_arrived.wait()
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
        for _ in range(EVENTS):
            writer.write(word)
            await asyncio.sleep(EVENT_SECONDS)
        writer.write(end)
        writer.close()

    async def ask(number: int) -> None:
        url = urllib.parse.urlsplit(gate.url)
        message = {"role": "user", "content": f"{number}" + " word" * (MESSAGE_BYTES // 5)}
        body = json.dumps({"model": gate.model, "messages": [message], "stream": True})
        headers = HEADERS | {"host": url.netloc, "connection": "close", "content-length": f"{len(body)}"}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        writer.write(f"POST {url.path} HTTP/1.1\r\n{head}\r\n{body}".encode())
        reply = await reader.read()
        writer.close()
        if reply.count(word.strip()) != EVENTS or b"[DONE]" not in reply:
            sys.exit(f"a stream came back incomplete: {reply[-200:]!r}")

    async with await asyncio.start_server(provide, sock=listener, backlog=count):
        start = time.monotonic()
        await asyncio.wait_for(asyncio.gather(*map(ask, range(count))), timeout=120)
    return arrived[-1] - start


def streams(args: argparse.Namespace, folder: Path, _: Contestant) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def turn(count: int) -> tuple[float, float, float]:
        listener = socket.create_server(("127.0.0.1", 0))
        with warm_sekisho(folder, f"http://127.0.0.1:{listener.getsockname()[1]}/v1", args.binary) as gate:
            cpu, memory = gate.cpu_seconds(), gate.peak_megabytes()
            seconds = asyncio.run(hold_streams(gate, listener, count))
            gate.check_recorded(count)
            cpu, memory = gate.cpu_seconds() - cpu, gate.peak_megabytes() - memory
            return seconds * 1e3, cpu / count * 1e3, memory / count * 1e3

    print(f"| Streams at once, of {EVENTS} events | ms until all are sent | CPU ms each | KB each |")
    print("| --: | --: | --: | --: |")
    for count in STREAMS:
        sent, cpu, memory = map(statistics.median, zip(*(turn(count) for _ in range(args.rounds))))
        print(f"| {count:,} | {sent:.0f} | {cpu:.2f} | {memory:.0f} |", flush=True)


def conversation(args: argparse.Namespace, folder: Path, provider: Contestant) -> None:
    """Each turn adds a question and an answer, and sends all that came before again."""
    prose, size = " ".join(topics.values()) * 4, MESSAGE_BYTES // 2

    def turn(turns: int) -> tuple[float, float, float, float]:
        with warm_sekisho(folder, provider.base_url, args.binary) as gate:
            url = urllib.parse.urlsplit(gate.url)
            connection = http.client.HTTPConnection(url.netloc)
            cpu, memory, megabytes, waits = gate.cpu_seconds(), gate.peak_megabytes(), 0.0, []
            messages: list[str] = []
            for index in range(2 * turns):
                role, text = ("assistant", "user")[index % 2], prose[index * size :][:size]
                messages.append(json.dumps({"role": role, "content": f"{index} {text}"}))
                if role == "user":
                    body = f'{{"model":"gpt-4.1","messages":[{",".join(messages)}]}}'.encode()
                    start = time.monotonic()
                    connection.request("POST", url.path, body, HEADERS)
                    reply = connection.getresponse()
                    if b'"ok"' not in (answer := reply.read()):
                        sys.exit(f"a turn failed with {reply.status}: {answer!r}")
                    waits.append(time.monotonic() - start)
                    megabytes += len(body) / 1e6
            gate.check_recorded(turns)
            cpu, memory = gate.cpu_seconds() - cpu, gate.peak_megabytes() - memory
            return megabytes, cpu / megabytes * 1e3, statistics.median(waits[-5:]) * 1e3, memory

    print("| Turns of 2 KB | MB sent | CPU ms for each MB | ms for a last turn | MB of memory added |")
    print("| --: | --: | --: | --: | --: |")
    for turns in TURNS:
        cells = map(statistics.median, zip(*(turn(turns) for _ in range(args.rounds))))
        print(f"| {turns} | " + " | ".join(f"{cell:.1f}" for cell in cells) + " |", flush=True)


def main() -> None:
    tables = {table.__name__: table for table in (rates, streams, conversation)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="by default, all")
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target/release/sekisho")
    parser.add_argument("--peers", type=Path, metavar="VENV")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=4, help="for each turn")
    args = parser.parse_args()
    args.binary = args.binary.resolve()
    if not set(args.tables) <= set(tables):
        parser.error(f"the tables are {', '.join(tables)}")
    nginx = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not (nginx and shutil.which("wrk") and args.binary.exists()):
        sys.exit(f"this needs nginx, wrk and {args.binary}")

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        write_texts(folder)
        provider = start_provider(stack, folder, nginx)
        provider.wait_until_up()
        for name in args.tables or tables:
            tables[name](args, folder, provider)
            print()


if __name__ == "__main__":
    main()

"""Time `generate serve` beside llama-server, under the same clients, on the same file and threads.

    python scripts/bench_server.py ./generate path/to/llama-server model.gguf

The servers take turns, and each starts afresh for each round, so neither idles on the other's processors. Every client
streams its requests one after another. A prompt is random token ids, which no prefix cache has seen, and an answer has
a fixed length. The figure is generated tokens per second of the whole round, the time for prompts included.
"""

import argparse
import http.client
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

HOST = "127.0.0.1"
TOKEN_IDS = range(300, 1000)  # ordinary tokens in any real vocabulary
START_SECONDS = 600


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def is_healthy(port: int) -> bool:
    with closing(http.client.HTTPConnection(HOST, port, timeout=1)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False


@contextmanager
def serving(command: list[str], port: int) -> Iterator[None]:
    """Run a server for as long as the block does."""
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_healthy(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{command[0]} did not start:\n{log.read()[-2000:]}")
                time.sleep(0.1)
            yield
        finally:
            server.terminate()


def complete(port: int, prompt: list[int], tokens: int) -> None:
    """Stream one answer, and make sure that the server did all the work."""
    body = {
        "prompt": prompt,
        "max_tokens": tokens,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
        # Top-k spares llama.cpp a sort of the whole vocabulary, and is its default.
        "temperature": 0.7,
        "top_k": 40,
        "top_p": 0.9,
        "min_p": 0,
        "seed": prompt[0],
    }
    with closing(http.client.HTTPConnection(HOST, port)) as connection:
        connection.request("POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"})
        answer = connection.getresponse().read().decode()
    events = [json.loads(line.removeprefix("data: ")) for line in answer.split("\n") if line.startswith("data: {")]
    usage = (events[-1].get("usage") if events else None) or {}
    if (usage.get("prompt_tokens"), usage.get("completion_tokens")) != (len(prompt), tokens):
        sys.exit(f"expected {len(prompt)} prompt tokens and {tokens} generated ones, but got:\n{answer[-1000:]}")


def tokens_per_second(port: int, seed: int, clients: int, requests: int, prompt: int, tokens: int) -> float:
    rng = random.Random(seed)
    prompts = [rng.choices(TOKEN_IDS, k=prompt) for _ in range(clients * requests)]
    with ThreadPoolExecutor(clients) as pool:
        start = time.perf_counter()
        list(pool.map(lambda ids: complete(port, ids, tokens), prompts))
        return len(prompts) * tokens / (time.perf_counter() - start)


def commands(args: argparse.Namespace, port: int) -> dict[str, list[str]]:
    """Give both servers a slot for each client, with room for one request in it."""
    context = (args.prompt + args.tokens) // 256 * 256 + 256
    common = ["-m", args.model, "--threads", args.threads]
    ours = [args.generate, "serve", *common, "--addr", f"{HOST}:{port}", "--device", args.device]
    ours += ["--batch", args.clients, "--ctx", context]
    peer = [args.llama_server, *common, "--host", HOST, "--port", port, "--flash-attn", "on", "--cache-ram", 0]
    peer += ["--parallel", args.clients, "--ctx-size", context * args.clients]
    peer += ["--n-gpu-layers", 0 if args.device == "cpu" else 999]
    return {"Lockstep": [str(word) for word in ours], "llama-server": [str(word) for word in peer]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("generate")
    parser.add_argument("llama_server")
    parser.add_argument("model")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--requests", type=int, default=2, help="for each client in a round")
    parser.add_argument("--prompt", type=int, default=32, help="tokens in a prompt")
    parser.add_argument("--tokens", type=int, default=128, help="tokens in an answer")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    speeds: dict[str, list[float]] = {}
    for seed in range(args.rounds):
        port = free_port()
        for name, command in commands(args, port).items():
            with serving(command, port):
                tokens_per_second(port, args.rounds, args.clients, requests=1, prompt=4, tokens=4)  # warms up
                speed = tokens_per_second(port, seed, args.clients, args.requests, args.prompt, args.tokens)
            speeds.setdefault(name, []).append(speed)
    for name, rounds in speeds.items():
        print(f"{name}: {statistics.mean(rounds):.1f} tokens/s, from {min(rounds):.1f} to {max(rounds):.1f}")
    print(f"ratio: {statistics.mean(speeds['Lockstep']) / statistics.mean(speeds['llama-server']):.2f}")


if __name__ == "__main__":
    main()

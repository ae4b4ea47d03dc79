"""Times the sandbox over HTTP under a large backlog: python -m tests.sandbox.timings"""

import asyncio
import statistics
import time
from functools import partial

import httpx

from raft_console.protocol import targets
from raft_console.sandbox.server import Sandbox
from tests.sandbox.driver import SandboxDriver


async def print_cpu_time(label, send_request):
    """Print the median CPU time of client and server together, which other load barely affects."""
    samples = []
    for _ in range(21):
        start_time = time.process_time()
        await send_request()
        samples.append(time.process_time() - start_time)
    print(f"  {label:32}{statistics.median(samples) * 1000:6.1f} ms")


async def measure_routes(message_count, conversation_count):
    print(f"{message_count:,} unread in {conversation_count:,} conversation(s)")
    async with (
        Sandbox().serve() as sandbox,
        httpx.AsyncClient(base_url=sandbox.url, trust_env=False) as http,
    ):
        raft = SandboxDriver(sandbox, http)
        for number in range(message_count):
            content = "hello" if number % 7 else "@scout hello"
            sandbox.post_message(targets.parse_target(f"#c{number % conversation_count}"), "mei", content)
        await print_cpu_time("/events, acknowledging", partial(raft.pull_batch, 10**9))
        await print_cpu_time("/wake-hints", raft.get_hint_seqs)
        await print_cpu_time("/inbox/conversations", partial(raft.get_json, "/inbox/conversations", limit=50))
        await print_cpu_time("/history", partial(raft.get_json, "/history", channel="#c0", consume="false"))
        search = partial(raft.get_json, "/search", after="2000-01-01", limit=50)
        await print_cpu_time("/search, a page at offset 950", partial(search, offset=950))
        await print_cpu_time("/search, for an absent word", partial(search, q="absent"))
        await print_cpu_time("/mentions", partial(raft.get_json, "/mentions", limit=100))
        await print_cpu_time("/tasks?mine=true", partial(raft.get_json, "/tasks", mine="true"))
        async with raft.open_stream():
            await print_cpu_time("a post, stream open", raft.post_message)
            await print_cpu_time("an hour's advance, stream open", partial(raft.advance_clock, 3600))


if __name__ == "__main__":
    asyncio.run(measure_routes(100_000, 1))
    asyncio.run(measure_routes(5000, 5000))

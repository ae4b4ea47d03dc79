"""The tap raises its own limit on open files, and not its child's."""

import asyncio
import json
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.isolation import COMMAND
from tests.support.polling import wait_until
from tests.support.processes import read_lines

SOFT_LIMIT = 64
CONNECTION_COUNT = 60


async def test_the_tap_exceeds_the_soft_limit_and_its_child_keeps_it(sandbox, start_process):
    with_soft_limit = ["sh", "-c", f'ulimit -Sn {SOFT_LIMIT}; exec "$@"', "sh"]
    child = ["sh", "-c", "ulimit -Sn >limit; exec sleep 300"]
    tap = await start_process(
        *with_soft_limit, COMMAND, "tap", "--json", "--quiet", "--", *child, stdout=asyncio.subprocess.PIPE
    )
    port = urlsplit(json.loads(await tap.stdout.readline())["url"]).port
    assert await wait_until(lambda: read_lines(Path("limit"))) == [str(SOFT_LIMIT)]
    with ExitStack() as stack:
        for _ in range(CONNECTION_COUNT):
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            stack.enter_context(closing(writer))
            writer.write(b"GET /internal/agent-api/server HTTP/1.1\r\nHost: tap\r\n\r\n")
            assert (await asyncio.wait_for(reader.readline(), 20)).startswith(b"HTTP/1.1 401")
    tap.terminate()
    await tap.wait()

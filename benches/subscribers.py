"""Many WebSocket subscribers on one gateway."""

import asyncio
import json
import statistics
import time
from pathlib import Path

from harness import SETTLE_SECONDS, Harness, cpu_seconds, status_megabytes

SUBSCRIBERS, RATE = 200, 100


async def broadcast(address: str, count: int) -> list[float]:
    """Returns the delay of each message at each subscriber. The first one also publishes."""
    # Imported here, so that the other cases run without this package.
    from websockets.asyncio.client import ClientConnection, connect

    async def listen(socket: ClientConnection) -> None:
        for _ in range(count):
            sent = json.loads(await socket.recv())["value"]["sent"]
            delays.append(time.monotonic() - sent)

    sockets = [await connect(address, proxy=None) for _ in range(SUBSCRIBERS)]
    delays: list[float] = []
    listeners = [asyncio.create_task(listen(socket)) for socket in sockets]
    start = time.monotonic()
    for index in range(count):
        await asyncio.sleep(start + index / RATE - time.monotonic())
        await sockets[0].send(json.dumps({"sent": time.monotonic(), "text": "x" * 200}))
    await asyncio.wait(listeners, timeout=30)
    return delays


def gateway(folder: Path, runs: int) -> None:
    """200 WebSocket subscribers, and 100 messages a second"""
    seconds = 4 * runs
    with Harness() as harness:
        uris = "".join(
            f"<{name}-uri>tcp://127.0.0.1:{harness.backend}</{name}-uri>"
            for name in ("publish", "subscribe")
        )
        zmq = f"<zmq><type>topic</type>{uris}</zmq>"
        config = folder / "config.xml"
        config.write_text(f"<destination id='D'><properties>{zmq}</properties></destination>")
        process = harness.start(f"fanpipe-gateway {config} --listen {harness.frontend}")
        time.sleep(SETTLE_SECONDS)
        address = f"ws://127.0.0.1:{harness.frontend}/destinations/D"
        delays = asyncio.run(broadcast(address, RATE * seconds))
        print(
            f"  {len(delays):,} delivered, {SUBSCRIBERS * RATE * seconds - len(delays)} lost, "
            f"median delay {statistics.median(delays) * 1000:.1f} ms, "
            f"{status_megabytes(process):.0f} MB, {cpu_seconds(process) / seconds:.0%} of a core"
        )

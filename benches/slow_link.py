"""A TCP relay that holds all data for a while: slow_link.py FROM_PORT TO_PORT SECONDS_EACH_WAY"""

import asyncio
import contextlib
import sys


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    # A tool that turns a probe away resets the connection, and that must be passed on too.
    with contextlib.suppress(ConnectionError):
        while data := await reader.read(1 << 16):
            loop.call_later(delay, writer.write, data)
    loop.call_later(delay, writer.close)


async def serve(port: int, target: int, delay: float) -> None:
    async def relay(near_reader: asyncio.StreamReader, near_writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target)
        both_ways = copy(near_reader, far_writer, delay), copy(far_reader, near_writer, delay)
        await asyncio.gather(*both_ways, return_exceptions=True)

    server = await asyncio.start_server(relay, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))

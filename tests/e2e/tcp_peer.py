"""Both ends of the TCP tests, run on Linux or in a sandbox.

  serve PORT                 an asyncio server that does what each client's first line asks
  ACTION ADDRESS PORT COUNT  a client: upload or download COUNT MiB, or hold COUNT connections
  push ADDRESS PORT COUNT    queues COUNT MiB for any listener, and exits at once
"""

import asyncio
import random
import resource
import socket
import sys

MIB = 1 << 20
BATCH = 500
NOISE = random.Random(1).randbytes(2 * MIB)


def block(index):
    """Each differs from its neighbours, so one that is repeated or left out shows."""
    start = index * 1009 % MIB
    return NOISE[start:start + MIB]


async def attend(reader, writer):
    request = (await reader.readline()).split() or [b"nothing", 0]
    action, count = request[0], int(request[1])
    if action == b"upload":
        intact = all([await reader.readexactly(MIB) == block(index) for index in range(count)])
        writer.write(b"intact\n" if intact and not await reader.read() else b"damaged\n")
    elif action == b"download":
        for index in range(count):
            writer.write(block(index))
            await writer.drain()
    elif action == b"echo":
        writer.write(b"%d\n" % count)
        writer.write(await reader.readline())
    writer.close()


async def serve(port):
    with socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True) as listener:
        server = await asyncio.start_server(attend, sock=listener, backlog=1024, limit=MIB)
        await server.serve_forever()


def ask(place, action, count):
    connection = socket.create_connection(place)
    connection.sendall(f"{action} {count}\n".encode())
    return connection


def send_blocks(connection, count):
    for index in range(count):
        connection.sendall(block(index))


def check_blocks(connection, count):
    intact = all(connection.recv(MIB, socket.MSG_WAITALL) == block(index) for index in range(count))
    return "intact" if intact and not connection.recv(1) else "damaged"


def upload(place, count):
    with ask(place, "upload", count) as connection:
        send_blocks(connection, count)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile().read().strip()


def download(place, count):
    with ask(place, "download", count) as connection:
        return check_blocks(connection, count)


def push(place, count):
    with socket.create_connection(place) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, count * MIB)
        send_blocks(connection, count)
    return "pushed"


def hold(place, count):
    """Each connection is answered once as it opens, and again when all are open."""
    connections = []
    for first in range(0, count, BATCH):
        batch = range(first, min(first + BATCH, count))
        connections += [ask(place, "echo", index) for index in batch]
        assert all(connections[index].recv(16) == b"%d\n" % index for index in batch)
    for index, connection in enumerate(connections):
        connection.sendall(b"%x\n" % index)
    alive = sum(connection.recv(16) == b"%x\n" % index for index, connection in enumerate(connections))
    return f"held {alive}"


def main(action, *arguments):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if action == "serve":
        asyncio.run(serve(int(arguments[0])))
    else:
        address, port, count = arguments
        client = {"upload": upload, "download": download, "push": push, "hold": hold}[action]
        print(client((address, int(port)), int(count)))


if __name__ == "__main__":
    main(*sys.argv[1:])

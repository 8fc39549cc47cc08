"""Uses files, sockets and processes as Python's standard library does, and prints what it finds."""

import asyncio
import fcntl
import mmap
import multiprocessing
import os
import pathlib
import pty
import shutil
import socket
import sqlite3
import sys
import tempfile


async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    writer.write((await reader.read()).upper())
    writer.close()


async def ask(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> bytes:
    writer.write(b"abc" * 100_000)
    writer.write_eof()
    return await reader.read()


async def serve(folder: pathlib.Path) -> None:
    tcp = await asyncio.start_server(echo, "localhost", 0, family=socket.AF_INET)
    await asyncio.start_unix_server(echo, folder / "socket")
    connections = [
        await asyncio.open_connection("localhost", tcp.sockets[0].getsockname()[1], family=socket.AF_INET),
        await asyncio.open_unix_connection(folder / "socket"),
    ]
    print([answer.count(b"ABC") for answer in await asyncio.gather(*(ask(*ends) for ends in connections))])
    child = await asyncio.create_subprocess_shell("sort -r", stdin=-1, stdout=-1)
    print(await child.communicate(b"a\nb\n"))


def store(folder: pathlib.Path) -> None:
    first, second = (sqlite3.connect(folder / "data", isolation_level=None, timeout=0) for _ in range(2))
    first.executescript("pragma journal_mode = wal; create table t(x); insert into t values (7); begin immediate")
    try:
        second.execute("insert into t values (8)")
    except sqlite3.OperationalError as error:
        print(error, second.execute("select x from t").fetchall())
    with open(folder / "mapped", "w+b") as file:
        file.truncate(4)
        fcntl.flock(file, fcntl.LOCK_EX)
        mmap.mmap(file.fileno(), 4).write(b"four")
    shutil.copytree(folder, folder / "copy")
    print(sorted(os.listdir(folder / "copy")), (folder / "copy/mapped").read_bytes())


with tempfile.TemporaryDirectory() as name:
    store(pathlib.Path(name))
    asyncio.run(serve(pathlib.Path(name)))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]), flush=True)
sys.exit(pty.spawn(["sh", "-c", "test -t 1 && echo terminal"], stdin_read=lambda _: b""))

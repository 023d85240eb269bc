#!/bin/bash
# Python's multiprocessing shares work, locks and memory, by each way of starting a process.
. ./common.sh

cat >work.py <<'END'
import multiprocessing
from multiprocessing.shared_memory import SharedMemory


def count(total, name, seen, index):
    for _ in range(500):
        with total.get_lock():
            total.value += 1
    memory = SharedMemory(name)
    memory.buf[index] = index + 1
    seen.append(index)


if __name__ == "__main__":
    for method in ("fork", "spawn", "forkserver"):
        context = multiprocessing.get_context(method)
        with context.Pool(3) as pool:
            assert sum(pool.map(abs, range(-1000, 0))) == 500500
        total, memory = context.Value("i"), SharedMemory(create=True, size=3)
        with context.Manager() as manager:
            seen = manager.list()
            workers = [context.Process(target=count, args=(total, memory.name, seen, i)) for i in range(3)]
            for worker in workers:
                worker.start()
            for worker in workers:
                worker.join()
            assert (total.value, bytes(memory.buf), sorted(seen)) == (1500, b"\1\2\3", [0, 1, 2])
        memory.unlink()
END
/usr/bin/python3 work.py

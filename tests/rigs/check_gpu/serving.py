"""The part that every load shares: a request on each line of input, and an answer to each.

An engine has a `name`; `hold(mem_mib)`; `work()`, which keeps the GPU busy for some milliseconds
and returns when that is done; and `spin(seconds, share)`, which keeps one thread of the GPU busy
for a share of the time, in kernels of SHORT_KERNEL_S, and returns the busy seconds.
"""

import json
import sys
import time

SHORT_KERNEL_S = 0.0002  # Even at under 1%, each entry of the ring holds several.


def play(engine, seconds, on_s, off_s, mem_mib):
    engine.hold(mem_mib)
    start_s = now_s = time.monotonic()
    busy_s, batches = 0.0, 0
    while (left_s := start_s + seconds - now_s) > 0:
        began_s = now_s
        while now_s - began_s < min(on_s, left_s):
            engine.work()
            now_s, batches = time.monotonic(), batches + 1
        busy_s += now_s - began_s
        time.sleep(max(0, min(off_s, start_s + seconds - now_s)))
        now_s = time.monotonic()
    engine.hold(0)
    return {"busy_s": busy_s, "batches_per_s": batches / (now_s - start_s)}


def serve(engine):
    print(json.dumps({"name": engine.name}), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        result = (
            {"busy_s": engine.spin(**request)} if "share" in request else play(engine, **request)
        )
        print(json.dumps(result), flush=True)

"""Measures gpueff beside its peers: `python -m tests.rigs.bench [NAME...]`.

See docs/performance.md.
Each benchmark is a module whose `measure(bench)` yields figures. probes/ holds the programs that
run beside the measured ones, outside this process.
"""

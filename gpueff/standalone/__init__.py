"""What works without hooks: `run`, `log`, `demo` and the agent of `watch`."""

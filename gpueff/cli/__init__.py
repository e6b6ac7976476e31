"""The gpueff command: one module per subcommand."""

"""What runs on a compute node: hooks, recorder and shipper."""

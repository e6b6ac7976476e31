"""The whole site: cached verdicts, voids, costs, and the report and metrics made from them."""

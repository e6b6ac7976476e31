"""The whole site's use and waste: the report, its metrics, and the list of GPU types."""

"""Reads records: advice, views, mail, site reports and the gpueff command. Internal."""

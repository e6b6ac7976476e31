"""Mail to users: digests of wasteful runs, and warnings about idle jobs."""

"""Mail to users: digests of wasteful runs, their delivery, and the record of what was sent."""

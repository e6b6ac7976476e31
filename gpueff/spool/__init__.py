"""Every path and permission in the local and the shared directory.

A new file in the shared directory gets its name in `names`, and is written with
`SharedDirectory.publish`. A new folder also gets its mode in `creation` and `permissions`, and its
bound in `tidying`. `local` has all of a node's own directory.
"""

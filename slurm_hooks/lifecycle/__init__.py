"""The Prolog and the Epilog, which start and stop a recorder."""

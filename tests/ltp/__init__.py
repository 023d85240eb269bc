"""Runs programs of the Linux Test Project, each in a sandbox of its own."""

"""Processes, cgroups, and who owns them."""

"""The intensity in force: a live provider's, or the yearly figure from grids.py."""

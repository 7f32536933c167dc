"""Cameras, the ground, and the alignment of photos."""

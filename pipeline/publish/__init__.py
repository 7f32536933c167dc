"""Writing a run folder."""

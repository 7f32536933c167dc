"""Prefect flows round the stages of pipeline.mission."""

import pipeline  # noqa: F401  It switches off Prefect's analytics, so it must come first.

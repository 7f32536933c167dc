"""Prefect flows round the stages of pipeline.mission."""

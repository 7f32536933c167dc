"""The live window: litter and its position, from video and telemetry as they come."""

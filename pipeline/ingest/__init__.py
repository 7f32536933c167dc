"""Reading photos and their metadata."""

"""What reviewers say of items, and how it outlives the run that they said it in."""

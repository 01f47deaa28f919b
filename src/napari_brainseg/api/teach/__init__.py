"""From scans with the user's labels to a taught model."""

"""What the editor does to labels. Nothing here needs Qt."""

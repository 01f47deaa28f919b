"""The public functions, which every interface calls."""

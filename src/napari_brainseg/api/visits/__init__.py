"""One patient's visits: their order in time, and following lesions through them."""

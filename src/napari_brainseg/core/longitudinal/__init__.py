"""Registering one patient's visits, and outlining them together."""

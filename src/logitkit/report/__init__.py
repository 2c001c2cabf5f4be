"""A fit as text, and as one HTML page."""

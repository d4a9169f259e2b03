"""What the review page asks of the server. Its routes are no part of the public API."""

"""The HTTP API and the page of `divcap serve`. The routes are the public interface, not these modules."""

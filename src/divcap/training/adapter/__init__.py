"""Training the adapter of SCG-SP on a VLM: from caption sets, or from a user's own captions."""

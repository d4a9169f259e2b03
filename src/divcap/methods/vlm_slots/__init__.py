"""SCG-SP on a frozen vision-language model: its slots are branches of text, steered by a small adapter."""

"""Tokens, vocabulary and concepts."""

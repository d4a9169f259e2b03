"""The trained set models, and the papers' claims about them."""

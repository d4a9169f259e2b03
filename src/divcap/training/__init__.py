"""Recipes, losses and the loop that turns captioned videos into a model folder."""

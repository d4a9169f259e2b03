"""Making a training set from footage: its settings, its shots, their clips and their subject."""

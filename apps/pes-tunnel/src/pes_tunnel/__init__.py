"""A tunnelling splitting with an error bar from few high-level points."""

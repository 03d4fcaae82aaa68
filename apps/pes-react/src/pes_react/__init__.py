"""Rates and cross sections on a cheap surface with a learnt correction."""

"""Hydrogen atom transfer in peptides: molecules, radical systems, paths and barriers."""

"""The pes-hat command."""

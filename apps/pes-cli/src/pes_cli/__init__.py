"""The `pes` command, and the options, progress and reports that the study apps share."""

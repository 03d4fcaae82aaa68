"""One verb per library call. Heavy imports wait until a command runs, so help is quick."""

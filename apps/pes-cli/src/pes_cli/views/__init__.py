"""Each kind of result as JSON keys, as a table and as report sections."""

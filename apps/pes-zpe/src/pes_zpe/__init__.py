"""From one geometry to a hole-free fit and its anharmonic zero-point energy."""

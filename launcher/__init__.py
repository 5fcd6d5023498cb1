"""What bin/tfx runs before the requirements are there, so it uses the standard library alone."""

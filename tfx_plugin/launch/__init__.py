"""From a command's options to a run that has started. It reads each flow's declaration, and names no flow."""

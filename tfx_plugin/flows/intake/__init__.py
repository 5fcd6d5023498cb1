"""From what the user asked to a run that has started."""

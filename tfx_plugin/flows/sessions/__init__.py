"""Live sessions: starting, finding and asking them, relaying between two, and leading several."""

"""The installation: setting it up, examining it, and taking it away again."""

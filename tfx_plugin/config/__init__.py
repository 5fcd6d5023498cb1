"""What the user and the project have set, and which of them wins."""

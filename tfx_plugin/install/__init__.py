"""Setting up, checking, updating and removing the installation."""

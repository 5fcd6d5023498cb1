"""triflux: hand coding work to another CLI, and prove what comes back."""

__version__ = "0.2.0"

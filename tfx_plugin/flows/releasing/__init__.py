"""The release of triflux itself."""

"""What flows share. No flow imports another, so whatever two of them need is here."""

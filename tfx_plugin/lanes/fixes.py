"""Next steps that read the same on every lane."""

ANOTHER_LANE = "or pick another lane with --cli"
AWAIT_LIMIT = f"wait for the limit to lift, {ANOTHER_LANE}"
TRY_AGAIN_SOON = f"try again in a moment, {ANOTHER_LANE}"

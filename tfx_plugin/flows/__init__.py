"""What a user can ask for, a package to each subject."""

# A run stores its flow's name, and the module here has the function `flow(crew)` that carries it out.
FLOWS = {
    "quick": "work.quick",
    "deep": "work.deep",
    "qa": "work.qa",
    "deslop": "work.deslop",
    "team": "teams.team",
    "race": "teams.race",
    "merge": "teams.merge",
    "review": "reviews.review",
    "consensus": "advice.consensus",
    "debate": "advice.debate",
    "panel": "advice.panel",
    "plan": "advice.plan",
    "research": "advice.research",
    "refine": "refining.refine",
    "tx.plan": "tx.plan",
    "tx.apply": "tx.apply",
    "tx.verify": "tx.verify",
    "tx.close": "tx.close",
    "live": "live",
    "live_merge": "live_merge",
}

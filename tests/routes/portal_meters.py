"""Who may see a job's plots."""

from tests.routes.rules import OWNER, Rule

RULES = {"GET /jobs/{ref}/use": Rule(OWNER, optional={"task": "", "attempt": 0})}

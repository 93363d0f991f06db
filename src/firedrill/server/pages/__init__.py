"""The web pages show what the API's handlers return, and their forms run those same handlers."""

from firedrill.server.pages import account, forms, runs, team

ROUTES = [route for module in (runs, team, account, forms) for route in module.page.all]

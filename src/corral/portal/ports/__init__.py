"""Carrying a browser to the ports of a job, each on an origin that is not the portal's."""

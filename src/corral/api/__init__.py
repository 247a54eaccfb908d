"""The native REST API. It translates between HTTP and the service; no rules live here."""

"""The way to the API server: credentials, calls and watches."""

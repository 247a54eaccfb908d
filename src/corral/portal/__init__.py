"""The web pages. They show what the service says, and pass on what is asked of it."""

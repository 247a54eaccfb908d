"""A module for each page, with the forms that are sent from it."""

"""Runs tasks as pods."""

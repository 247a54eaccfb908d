"""The page: meters."""

from fastapi import APIRouter

from corral.portal.frame import Portal


def add_pages(router: APIRouter, portal: Portal) -> None:
    """Its routes."""

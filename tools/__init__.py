"""Builds the local environment that the Makefile runs in."""

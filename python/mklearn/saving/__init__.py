"""Saving estimators as plain data, and opening those of every earlier format."""

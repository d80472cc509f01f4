"""Indexes that rule points out under proven bounds, so that few need the exact distance."""

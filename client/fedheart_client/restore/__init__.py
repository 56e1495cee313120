"""Noticing that a site's folder has gone back in time, and making up for what it lost."""

"""Federated training of cardiac imaging models. Research software, not a medical device."""

__version__ = "0.1.0"

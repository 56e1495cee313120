"""A federation on one machine: the same processes, TLS and enrolment as between hospitals."""

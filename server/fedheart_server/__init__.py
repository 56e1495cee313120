"""The coordinator's machine: enrolment, rounds, aggregation and run folders."""

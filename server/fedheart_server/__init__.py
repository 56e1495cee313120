"""The coordinator's machine: enrolment, rounds, aggregation and run folders."""

from fedheart.federation.transport import switch_off_flower_extras

switch_off_flower_extras()

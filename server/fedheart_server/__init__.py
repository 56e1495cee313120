"""The coordinator's machine: enrolment, rounds, aggregation and run folders."""

DEFAULT_FOLDER = "~/.fedheart/server"
FOLDER_VARIABLE = "FEDHEART_SERVER_DIR"

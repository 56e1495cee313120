"""fedheart beside its peers. Each module has `compare(bench)`, which yields rows of the table."""

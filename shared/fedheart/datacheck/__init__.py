"""The report on a site's own data. It names and shows patients, so it never leaves the site."""

from fedheart.datacheck.check import DataCheck, check_data
from fedheart.datacheck.findings import Finding
from fedheart.datacheck.todo import ToDo

__all__ = ["DataCheck", "Finding", "ToDo", "check_data"]

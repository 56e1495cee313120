"""The report on a site's own data. It names and shows patients, so it never leaves the site."""

from fedheart.reports.datacheck.check import DataCheck, check_data
from fedheart.reports.datacheck.findings import Finding
from fedheart.reports.datacheck.todo import ToDo

__all__ = ["DataCheck", "Finding", "ToDo", "check_data"]

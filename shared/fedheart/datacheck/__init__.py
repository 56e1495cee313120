"""The report on a site's own data. It names and shows patients, so it never leaves the site."""

from fedheart.datacheck.check import DataCheck, check_data
from fedheart.datacheck.findings import Finding

__all__ = ["DataCheck", "Finding", "check_data"]

"""These are the async forms of the functions that verify and compare reports."""

from firedrill.model.threads import awaitable
from firedrill.reports.bundles.verify import verify_report
from firedrill.reports.comparison.api import compare_run_details, compare_runs
from firedrill.reports.summary.rates import compare_commands

compare_commands_async = awaitable(compare_commands)
verify_report_async = awaitable(verify_report)
compare_runs_async = awaitable(compare_runs)
compare_run_details_async = awaitable(compare_run_details)

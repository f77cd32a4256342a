"""Bring a results folder's tables up to date with what people have decided and corrected since."""

from fabc_dask.runtime.batch.engine import open_ledger
from fabc_dask.runtime.batch.output import claim_output
from fabc_dask.runtime.batch.tables import publish_results, results_layout
from fabc_dask.runtime.batch.withdrawal import open_removals, withdraw
from fabc_dask.store.folder import Folder
from fabc_dask.store.layout import tidy
from fabc_dask.store.lease import REFRESHING
from fabc_dask.store.reviews import Reviews
from fabc_dask.store.settings import RECORDS_FORMAT, read_settings


def refresh_tables(folder: Folder, *, with_report: bool = False) -> None:
    """It does nothing if the tables lack nothing, unless `report.html` is asked for too."""
    settings = read_settings(folder) or {}
    if settings.get("output") != "results" or (Reviews(folder).are_published and not with_report):
        return
    layout = results_layout({**settings, "format": RECORDS_FORMAT})
    with claim_output(folder, REFRESHING, layout.settings):
        ledger = open_ledger(folder, layout, must_be_whole=True)
        withdraw(ledger, layout, open_removals(folder))
        tidy(ledger, layout)
        ledger.compact()
        publish_results(layout, ledger) if with_report else layout.publish(ledger)

"""Shows a cluster's GPU types in the format that was asked for."""

import json
import sys

from gpueff.base.layout import for_stream
from gpueff.inventory.model import Inventory
from gpueff.reports.job.data import SCHEMA
from gpueff.reports.site.gpu_types import type_entries, type_table
from gpueff.settings.load import Settings


def show_gpu_types(inventory: Inventory, settings: Settings, as_json: bool) -> None:
    entries = type_entries(inventory, settings)
    if as_json:
        document = {"schema": SCHEMA, "cluster": inventory.cluster, "types": entries}
        print(json.dumps(document, indent=2))
    else:
        print(for_stream(type_table(entries), sys.stdout))

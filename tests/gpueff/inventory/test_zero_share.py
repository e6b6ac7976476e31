from gpueff.inventory.hours import gpu_hours
from gpueff.inventory.model import Inventory
from gpueff.model.job import Job
from gpueff.model.record import Device, GpuRecord, NodeRecord
from gpueff.model.run import Run


def test_a_device_recorded_as_no_part_of_a_card_counts_for_no_hours():
    job = Job("c", "1", 1, start=0, end=60, elapsed_s=60, nodes=["n"], gpu_count=1)
    record = NodeRecord("c", 1, "n", 0, 0, 60, gpus=[GpuRecord(Device(card_share=0.0))])
    assert gpu_hours(Run(job, [record]), Inventory()).allocated == 0

import pytest

from gpueff.inventory.held import device_hardware
from gpueff.model.record import Device


@pytest.mark.parametrize(
    ("name", "recorded_w", "limit_w", "idle_w"),
    [
        ("NVIDIA A100-PCIE-40GB", None, 250, 35),
        ("NVIDIA A100-SXM4-40GB", None, 400, 50),
        ("NVIDIA A100-SXM4-80GB", 500, 500, 60),
        ("A100", None, 250, 35),
        ("NVIDIA H100 80GB HBM3", None, 700, 69),
        ("NVIDIA H100 PCIe", None, 350, 54),
        ("NVIDIA H200", None, 700, 77),
        ("NVIDIA H200 NVL", None, 600, 70),
        ("NVIDIA A100-SXM4-80GB MIG 1g.10gb", 400, None, None),
        ("NVIDIA Z9", 300, 300, None),
    ],
)
def test_power_goes_by_the_board_and_a_recorded_limit_wins(name, recorded_w, limit_w, idle_w):
    hardware = device_hardware(Device(name=name, power_limit_w=recorded_w))
    assert (hardware.power_limit_w, hardware.idle_w) == (limit_w, idle_w)

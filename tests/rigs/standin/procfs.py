"""What the kernel module shows under /proc/driver/nvidia/gpus."""

import shutil


def bus_id(index):
    """A card's PCI address as the kernel writes it; c/identity.c has the same rule."""
    return f"0000:{0x17 + 8 * index:02x}:00.0"


def write_information(directory, gpus):
    """Write `BUS_ID/information` for each card."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for index, gpu in enumerate(gpus):
        path = directory / bus_id(index) / "information"
        path.parent.mkdir()
        text = (
            f"Model: \t\t {gpu.name}\n"
            f"IRQ:   \t\t {100 + index}\n"
            f"GPU UUID: \t {gpu.uuid}\n"
            "Video BIOS: \t 92.00.36.00.01\n"
            "Bus Type: \t PCIe\n"
            "DMA Size: \t 47 bits\n"
            "DMA Mask: \t 0x7fffffffffff\n"
            f"Bus Location: \t {bus_id(index)}\n"
            f"Device Minor: \t {gpu.minor}\n"
            "GPU Excluded:\t No\n"
        )
        path.write_text(text, errors="surrogateescape")


def forget_identity(directory, index, gpu):
    """Show a card as the module does one that it has not started: with no model or UUID."""
    path = directory / bus_id(index) / "information"
    text = path.read_text(errors="surrogateescape").replace(gpu.name, "Unknown")
    path.write_text(text.replace(gpu.uuid, "GPU-????????-????-????-????-????????????"))

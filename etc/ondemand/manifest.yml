---
name: GPU Efficiency
description: How much of their GPUs your jobs used, and what to request next time.
category: Jobs
icon: fas://microchip
new_window: true

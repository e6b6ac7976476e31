from gpueff.reports.live.pace import Pace
from gpueff.reports.live.scene import Scenes
from gpueff.standalone.agent.local import local_scenes

__all__ = ["Pace", "Scenes", "local_scenes"]

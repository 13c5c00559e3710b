"""What someone would write first, before any model runs."""

import shutil
import sys
import time

import numpy as np
import pydicom
from scipy import ndimage
from tests.rig.servers import Server
from tests.rig.service import storescu


class PlainPipeline(Server):
    def command(self):
        return [
            sys.executable,
            "-m",
            "pynetdicom",
            "storescp",
            "-ba",
            "127.0.0.1",
            "-od",
            "in",
            str(self.port),
        ]

    def seconds(self, files):
        started = time.perf_counter()
        assert storescu(self.port, *files).returncode == 0
        images = [pydicom.dcmread(path) for path in (self.folder / "in").iterdir()]
        images.sort(key=lambda image: float(image.ImagePositionPatient[2]))
        volume = np.array([image.pixel_array for image in images], np.float32)
        ndimage.zoom(volume, np.divide((24, 256, 256), volume.shape), order=3)
        seconds = time.perf_counter() - started
        assert len(images) == len(files)
        shutil.rmtree(self.folder / "in")
        return seconds

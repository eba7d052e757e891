import os
import subprocess

from imports import Images
from rig import Rig, Row, first_reply


def make(rig: Rig) -> Row:
    images, server = Images(rig), rig.server(0)
    root, filler = images.folder / "root.tar", images.folder / "filler"
    root.write_bytes(images.debian)
    with filler.open("wb") as file:
        while file.tell() + len(images.debian) < 2 << 30:
            file.write(os.urandom(16 << 20))
    subprocess.run(
        ["tar", "-C", images.folder, "-rf", root, "--remove-files", "filler"], check=True
    )
    server.berth("template", "import", "large", root)
    root.unlink()
    return Row(
        title="Create from a 2 GiB image to first reply",
        berth=lambda: rig.time_create(0, first_reply, "large"),
        baseline_name="from base",
        baseline=lambda: rig.time_create(0, first_reply),
        target=1.2,
    )

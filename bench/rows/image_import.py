import os
import shutil
import subprocess
import time

from harness.images import layer, member
from imports import Images
from rig import Rig, Row


def make(rig: Rig) -> Row:
    images = Images(rig)
    server, layout, work = images.server, images.layout, images.folder / "work"
    debian = layout.image(images.debian)
    image = images.registry.push(layout.name("debian", debian), "debian")

    def berth() -> float:
        start = time.perf_counter()
        server.berth("template", "import", "debian", image)
        elapsed = time.perf_counter() - start
        server.berth("template", "rm", "debian")
        server.berth("template", "prune")
        return elapsed

    def others() -> float:
        work.mkdir()
        start = time.perf_counter()
        images.registry.copy(f"docker://{image}", f"oci:{work}/pulled:x")
        subprocess.run(["umoci", "unpack", "--image", "pulled:x", "root"], cwd=work, check=True)
        elapsed = time.perf_counter() - start
        shutil.rmtree(work)
        return elapsed

    def fifty() -> str:
        before = images.stored_bytes()
        for number in range(50):
            small = layout.over(debian, layer(member("app", os.urandom(5 << 20))))
            server.berth("template", "import", f"app{number}", layout.name(f"a{number}", small))
        return (
            f"Fifty images, each 5 MiB over one base of {len(images.debian) >> 20} MiB, take "
            f"{(images.stored_bytes() - before) >> 20} MiB; the target is under 2,048."
        )

    return Row(
        "Import Debian's root from a registry",
        berth,
        "skopeo and umoci",
        others,
        1.5,
        fifty,
        rounds=3,
    )

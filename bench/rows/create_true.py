import json
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

from rig import Rig, Row, Unavailable, run_true


def make_bundle(bundle: Path) -> None:
    """runc's default container, with the host's /usr as its files."""
    (bundle / "rootfs").mkdir()
    for name in ("bin", "lib", "lib64"):
        (bundle / "rootfs" / name).symlink_to(f"usr/{name}")
    subprocess.run(["runc", "spec"], cwd=bundle, check=True)
    config = json.loads((bundle / "config.json").read_text())
    config["process"].update(args=["true"], terminal=False)
    config["mounts"].append({"destination": "/usr", "source": "/usr", "options": ["bind", "ro"]})
    (bundle / "config.json").write_text(json.dumps(config))


def make(rig: Rig) -> Row:
    if os.geteuid() != 0 or not shutil.which("runc"):
        raise Unavailable("needs root and runc")
    bundle = Path(rig.enter_context(tempfile.TemporaryDirectory()))
    make_bundle(bundle)

    def time_runc() -> float:
        command = ["runc", "--root", str(bundle / "state"), "run", f"bench-{uuid.uuid4()}"]
        start = time.perf_counter()
        subprocess.run(command, cwd=bundle, stdin=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    return Row(
        title="Create and run `true`, pool hit",
        berth=lambda: rig.time_create(1, run_true),
        baseline_name="runc run",
        baseline=time_runc,
        target=0.7,
    )

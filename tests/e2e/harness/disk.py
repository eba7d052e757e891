"""A filesystem of a test's own, on a loop device or in memory, that no other process can see."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import subprocess
from pathlib import Path

from .namespace import libc
from .settings import wait_until

CLONE_NEWNS = 0x00020000
EXT4_IOC_SHUTDOWN = 0x8004587D
WITHOUT_FLUSHING_THE_JOURNAL = 2
FORMAT = {"ext4": ["-q", "-m", "0"], "btrfs": ["-q"]}


def why_not(filesystem: str) -> str | None:
    """Why this host cannot make one, if it cannot."""
    if os.geteuid() != 0 or not Path("/dev/loop-control").exists():
        return "mounting a loop device needs root and /dev/loop-control"
    if f"\t{filesystem}\n" not in Path("/proc/filesystems").read_text():
        return f"the kernel has no {filesystem}"
    if filesystem == "tmpfs" and not Path("/sys/kernel/mm/transparent_hugepage").exists():
        return "the kernel has no huge pages for tmpfs"
    return None


def flip_a_bit(path: Path) -> None:
    """As decay would, it leaves the file's size and times as they were."""
    before = path.stat()
    with path.open("r+b") as file:
        offset = os.lseek(file.fileno(), before.st_size // 64, os.SEEK_DATA)
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 1]), offset)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


class Disk:
    def __init__(self, folder: Path, filesystem: str, size_mib: int) -> None:
        if libc.unshare(CLONE_NEWNS) != 0:
            raise PermissionError("unshare the mounts")
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        self.folder = folder
        folder.mkdir()
        if filesystem == "tmpfs":
            options = f"size={size_mib}m,huge=always"
            subprocess.run(["mount", "-t", "tmpfs", "-o", options, "disk", folder], check=True)
            return
        self.image = folder.with_name("disk.img")
        with self.image.open("wb") as image:
            image.truncate(size_mib << 20)
        subprocess.run([f"mkfs.{filesystem}", *FORMAT[filesystem], self.image], check=True)
        self.mount()

    def mount(self) -> None:
        subprocess.run(["mount", "-o", "loop", self.image, self.folder], check=True)

    def unmount(self) -> None:
        def done() -> bool:
            return subprocess.run(["umount", self.folder], capture_output=True).returncode == 0

        wait_until(done, "the disk to be free")

    def fill(self, leaving: int = 0) -> None:
        """Takes all the room but so many bytes, at once."""
        with (self.folder / "filler").open("ab", buffering=0) as file:
            free = os.statvfs(self.folder)
            with contextlib.suppress(OSError):
                size = free.f_bavail * free.f_frsize - leaving
                os.posix_fallocate(file.fileno(), file.tell(), size)

    def make_room(self) -> None:
        """For good: a power cut must not bring the filler back."""
        (self.folder / "filler").unlink()
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def cut_power(self) -> None:
        """On ext4: what has not reached the device never will, and all later I/O fails."""
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.ioctl(folder, EXT4_IOC_SHUTDOWN, struct.pack("I", WITHOUT_FLUSHING_THE_JOURNAL))
        finally:
            os.close(folder)

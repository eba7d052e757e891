from egress import egress_of
from harness.settings import NESTED
from rig import Rig, Row


def make(rig: Rig) -> Row:
    egress = egress_of(rig)

    def memory() -> str:
        before = egress.peak_kib()
        egress.download("https://opened.test", 1024)
        egress.download("http://passed.test", 1024)
        after = egress.peak_kib()
        return f"The gateway's peak memory: {before} KiB after 100 MiB, {after} KiB after 1 GiB."

    return Row(
        "Download 100 MiB, TLS opened",
        egress.side("https://opened.test"),
        "TLS, no gateway",
        egress.direct_side("https"),
        1.25,
        remark=None if NESTED else memory,  # its 2 GiB take too long there
    )

from egress import egress_of
from rig import Rig, Row


def make(rig: Rig) -> Row:
    egress = egress_of(rig)
    return Row(
        "Download 100 MiB, passed through",
        egress.side("http://passed.test"),
        "no gateway",
        egress.direct_side("http"),
        1.25,
    )

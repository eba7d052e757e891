from rig import Rig, Row, first_reply


def make(rig: Rig) -> Row:
    return Row(
        title="Create to first reply, pool hit",
        berth=lambda: rig.time_create(1, first_reply),
        baseline_name="bare restore",
        baseline=rig.time_bare_restore,
        target=0.2,
    )

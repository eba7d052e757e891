from rig import Rig, Row, first_reply


def make(rig: Rig) -> Row:
    return Row(
        title="Create to first reply, pool miss",
        berth=lambda: rig.time_create(0, first_reply),
        baseline_name="bare restore",
        baseline=rig.time_bare_restore,
        target=1.15,
    )

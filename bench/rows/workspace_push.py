from rig import Rig, Row
from workspaces import CHANGED, workspace_row


def make(rig: Rig) -> Row:
    return workspace_row(
        rig, "push", lambda project, number: project.write({CHANGED: f"edit {number}\n"})
    )

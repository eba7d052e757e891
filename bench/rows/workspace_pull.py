from rig import Rig, Row
from workspaces import CHANGED, workspace_row


def make(rig: Rig) -> Row:
    return workspace_row(
        rig, "pull", lambda project, number: project.inside(f"echo {number} >>{CHANGED}")
    )

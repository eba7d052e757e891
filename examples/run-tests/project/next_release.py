"""Works out a project's next version from its tags and the commit subjects since the last one."""

import re
import sys

import semver

SUBJECT = re.compile(r"(?P<kind>\w+)(\([^)]*\))?(?P<breaking>!)?: ")


def latest_release(tags: list[str]) -> semver.VersionInfo:
    """Tags that are no version, and pre-releases, do not count."""
    versions = [semver.VersionInfo(0, 0, 0)]
    for tag in tags:
        try:
            versions.append(semver.VersionInfo.parse(tag.removeprefix("v")))
        except ValueError:
            continue
    return max(version for version in versions if not version.prerelease)


def next_release(tags: list[str], subjects: list[str]) -> str | None:
    """None if nothing has changed for users."""
    latest = latest_release(tags)
    changes = [match for subject in subjects if (match := SUBJECT.match(subject))]
    kinds = {change["kind"].lower() for change in changes}
    if any(change["breaking"] for change in changes):
        return str(latest.bump_major() if latest.major else latest.bump_minor())
    if "feat" in kinds:
        return str(latest.bump_minor())
    return str(latest.bump_patch()) if "fix" in kinds else None


if __name__ == "__main__":
    print(next_release(sys.argv[1:], sys.stdin.read().splitlines()) or "nothing to release")

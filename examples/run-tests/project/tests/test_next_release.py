import unittest

from next_release import next_release


class NextRelease(unittest.TestCase):
    def test_a_fix_raises_the_patch(self):
        assert next_release(["v1.2.3"], ["fix: close the file"]) == "1.2.4"

    def test_the_largest_change_decides(self):
        assert next_release(["v1.2.3"], ["fix: typo", "feat(cli): add --json"]) == "1.3.0"
        assert next_release(["v1.2.3"], ["feat: add", "refactor!: drop the old API"]) == "2.0.0"

    def test_breaking_before_one_stays_before_one(self):
        assert next_release(["0.4.1"], ["feat!: rename everything"]) == "0.5.0"

    def test_tags_are_ordered_as_versions(self):
        tags = ["v1.9.0", "v1.10.0", "v2.0.0-rc.1", "nightly"]
        assert next_release(tags, ["fix: a leak"]) == "1.10.1"

    def test_chores_release_nothing(self):
        assert next_release(["v1.0.0"], ["docs: reword", "Merge branch 'main'"]) is None

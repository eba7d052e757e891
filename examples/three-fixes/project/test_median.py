import unittest

from median import median


class Median(unittest.TestCase):
    def test_an_odd_count_has_a_middle(self) -> None:
        self.assertEqual(median([9, 1, 2]), 2)

    def test_an_even_count_averages_two(self) -> None:
        self.assertEqual(median([9, 1, 2, 4]), 3)

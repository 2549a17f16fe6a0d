import unittest

from ferry import can_book, crossing_minutes


class FerryTest(unittest.TestCase):
    def test_an_empty_boat_has_room(self) -> None:
        self.assertTrue(can_book(taken=0, wanted=2))

    def test_a_full_boat_has_none(self) -> None:
        self.assertFalse(can_book(taken=12, wanted=1))

    def test_a_day_crossing(self) -> None:
        self.assertEqual(crossing_minutes("09:50", "10:35"), 45)

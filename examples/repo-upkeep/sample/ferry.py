"""Bookings and times for a small ferry. It has two bugs on purpose."""

SEATS = 12


def can_book(taken: int, wanted: int) -> bool:
    return taken + wanted < SEATS


def minute_of_day(time: str) -> int:
    hours, minutes = time.split(":")
    return int(hours) * 60 + int(minutes)


def crossing_minutes(leaves: str, arrives: str) -> int:
    return minute_of_day(arrives) - minute_of_day(leaves)

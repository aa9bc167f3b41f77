"""When a schedule runs. Arithmetic only, shared by the checks, the preview and the trigger itself."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from itertools import islice
from typing import Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
SHORTEST_INTERVAL = timedelta(milliseconds=100)


class ScheduleError(ValueError):
    """The schedule cannot arm; the message says why."""


@dataclass(frozen=True)
class Schedule:
    """A crontab line or a fixed interval, in a time zone."""

    rule: str | timedelta
    zone: tzinfo

    @classmethod
    def every(cls, interval: timedelta, zone: tzinfo) -> Self:
        if interval < SHORTEST_INTERVAL:
            raise ScheduleError("'every' must be at least 100ms.")
        return cls(interval, zone)

    @classmethod
    def daily(cls, at: time, zone: tzinfo) -> Self:
        return cls(f"{at.minute} {at.hour} * * *", zone)

    @classmethod
    def weekly(cls, days: Iterable[str], at: time, zone: tzinfo) -> Self:
        numbers = ",".join(str(_weekday_number(day)) for day in days)
        if not numbers:
            raise ScheduleError("A weekly schedule needs at least one day.")
        return cls(f"{at.minute} {at.hour} * * {numbers}", zone)

    @classmethod
    def monthly(cls, day: int | Literal["last"], at: time, zone: tzinfo) -> Self:
        if day != "last" and not 1 <= day <= 31:
            raise ScheduleError("The day of a monthly schedule is 1 to 31, or last.")
        return cls(f"{at.minute} {at.hour} {'L' if day == 'last' else day} * *", zone)

    @classmethod
    def cron(cls, line: str, zone: tzinfo) -> Self:
        if len(line.split()) != 5:
            raise ScheduleError(
                f"A cron line has five fields (minute, hour, day, month, weekday); '{line}' has "
                f"{len(line.split())}."
            )
        try:
            next(CronSim(line, _EPOCH))
        except CronSimError as exc:
            raise ScheduleError(f"The cron line '{line}' cannot be used: {str(exc).lower()}.") from exc
        except StopIteration:
            raise ScheduleError(f"The cron line '{line}' names a date that never comes.") from None
        return cls(line, zone)

    def runs_after(self, instant: datetime) -> Iterator[datetime]:
        """Every run later than the instant, in order, each in the schedule's zone."""
        # Times in one zone compare by their wall clock, which is wrong in a repeated hour: hence UTC.
        latest = instant.astimezone(UTC)
        if isinstance(self.rule, timedelta):
            # Counted from a fixed origin, so that every replica and every restart plans the same instants.
            latest -= (latest - _EPOCH) % self.rule
            while True:
                latest += self.rule
                yield latest.astimezone(self.zone)
        for run in CronSim(self.rule, instant.astimezone(self.zone)):
            # Started in the second pass of a repeated hour, cronsim offers the first pass again.
            if run.astimezone(UTC) > latest:
                latest = run.astimezone(UTC)
                yield latest.astimezone(self.zone)

    def next_run(self, after: datetime) -> datetime:
        return next(self.runs_after(after))

    def preview(self, after: datetime, count: int = 5) -> list[datetime]:
        return list(islice(self.runs_after(after), count))

    def last_run(self, until: datetime) -> datetime:
        """The latest run at or before the instant."""
        until = until.astimezone(UTC)
        reach = self.rule if isinstance(self.rule, timedelta) else timedelta(minutes=1)
        while (latest := self.next_run(until - reach)).astimezone(UTC) > until:
            reach *= 2
        for run in self.runs_after(latest):
            if run.astimezone(UTC) > until:
                break
            latest = run
        return latest

    def count_runs(self, after: datetime, until: datetime) -> int:
        """How many runs are later than `after` and no later than `until`."""
        until = until.astimezone(UTC)
        if isinstance(self.rule, timedelta):
            return max(0, (until - _EPOCH) // self.rule - (after - _EPOCH) // self.rule)
        count = 0
        for run in self.runs_after(after):
            if run.astimezone(UTC) > until:
                break
            count += 1
        return count


def time_zone(name: str | None) -> tzinfo:
    """The IANA zone of that name, or this machine's own."""
    if not name:
        import tzlocal

        return tzlocal.get_localzone()
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ScheduleError(f"'{name}' is not a time zone. Use an IANA name such as Europe/London.") from None


def _weekday_number(day: str) -> int:
    for number, name in enumerate(_WEEKDAYS):
        if len(day) >= 3 and name.startswith(day.lower()):
            return number
    raise ScheduleError(f"'{day}' is not a day of the week. Use mon, tue, wed, thu, fri, sat or sun.")

"""Amounts of memory and lengths of time, as people write them in a cluster file."""

import re

_TIME_UNITS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_TIME_UNITS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}


def parse_bytes(text: object) -> int:
    """Read "4 GB" (powers of 1000), or "4 GiB" and SLURM's "4G" (powers of 1024)."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmgt])(b|ib|)", str(text).strip().lower())
    if not match or not float(match[1]):
        raise ValueError(f'{text!r} is not an amount of memory; write it with a unit, as "4 GB"')
    return round(float(match[1]) * (1000 if match[3] == "b" else 1024) ** " kmgt".index(match[2]))


def parse_seconds(text: object) -> float:
    """Read "90 s", "30 min", "2 h", "HH:MM:SS" or "D-HH:MM:SS"."""
    word, seconds = str(text).strip().lower(), 0.0
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", word):
        days, hours, minutes, rest = (int(part or 0) for part in clock.groups())
        seconds = ((days * 24 + hours) * 60 + minutes) * 60 + rest
    elif re.fullmatch(r"\d+:\d+", word):
        raise ValueError(
            f"{text!r} is minutes and seconds to SLURM but hours and minutes to LSF; "
            'write "HH:MM:SS"'
        )
    elif amount := re.fullmatch(
        rf"(\d+(?:\.\d+)?)\s*({'|'.join(_TIME_UNITS)})(?:(?<=\w\w)s)?", word
    ):
        seconds = float(amount[1]) * _TIME_UNITS[amount[2]]
    if not seconds:
        raise ValueError(f'{text!r} is not a length of time; write "30 min", "2 h" or "HH:MM:SS"')
    return seconds


def duration(seconds: float) -> str:
    """Write a length of time in its two largest units."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (rest, "s")]
    while len(parts) > 1 and not parts[0][0]:
        del parts[0]
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count) or "0 s"

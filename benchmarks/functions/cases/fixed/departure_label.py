from datetime import time


def departure_label(leaves: time) -> str:
    """A time as the timetable prints it, such as 7:05 pm.

    post: 1 <= int(result.split(":")[0]) <= 12
    """
    half = "am" if leaves.hour < 12 else "pm"
    hour = leaves.hour % 12 or 12
    return f"{hour}:{leaves.minute:02} {half}"

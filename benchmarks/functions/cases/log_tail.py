def log_tail(log, count=10):
    """The last lines of a job's output.

    Args:
        log (str): everything that the job printed.
        count (int): how many lines to keep.
    """
    lines = log.splitlines()
    return lines[-count:]

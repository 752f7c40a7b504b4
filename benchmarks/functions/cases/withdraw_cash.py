class WithdrawalRefusedError(Exception):
    pass


def _check_notes(amount: int) -> None:
    if amount <= 0 or amount % 10:
        raise WithdrawalRefusedError("the machine holds only notes of ten")


def withdraw_cash(balance: int, amount: int) -> int:
    """The balance that is left after a withdrawal."""
    _check_notes(amount)
    if amount > balance:
        raise WithdrawalRefusedError("not enough money")
    return balance - amount

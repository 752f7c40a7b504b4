from dataclasses import dataclass


@dataclass(frozen=True)
class Loan:
    balance_cents: int
    yearly_basis_points: int


def months_to_repay(loan: Loan, payment_cents: int) -> int:
    """How many monthly payments clear a loan."""
    balance, months = loan.balance_cents, 0
    while balance > 0:
        interest = balance * loan.yearly_basis_points // 120_000
        if interest > payment_cents:
            raise ValueError("the payment would never clear the loan")
        balance += interest - payment_cents
        months += 1
    return months

"""The order of double_charge.py, mended: every attempt carries one key, and the bank charges once for a key."""

from dataclasses import dataclass, field
from typing import Literal

from polygraph import Machine, action, invariant, reachable, require, terminal


@dataclass
class Order(Machine):
    status: Literal["open", "waiting", "paid"] = "open"
    tries_left: int = 2
    at_the_bank: list[str] = field(default_factory=list)
    charges: list[str] = field(default_factory=list)

    @action
    def pay(self) -> None:
        require(self.status == "open" and self.tries_left > 0, "cannot pay now")
        self.status = "waiting"
        self.tries_left -= 1
        self.at_the_bank.append("order-1")

    @action
    def time_out(self) -> None:
        require(self.status == "waiting", "not waiting")
        self.status = "open"

    @action
    def bank_replies(self, approved: bool) -> None:
        require(self.at_the_bank, "nothing was asked")
        key = self.at_the_bank.pop(0)
        if approved:
            if key not in self.charges:
                self.charges.append(key)
            self.status = "paid"

    @terminal
    def finished(self) -> bool:
        return self.status == "paid" or self.tries_left == 0

    @reachable
    def can_be_paid(self) -> bool:
        return self.status == "paid"

    @invariant
    def charged_at_most_once(self) -> bool:
        return len(self.charges) <= 1

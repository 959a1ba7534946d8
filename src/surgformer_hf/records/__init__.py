"""The record of each case: the one place that puts recordings, labels and predictions together."""

from .problem import Problem
from .record import Record, State
from .records import Records
from .vouching import Voucher

__all__ = ["Problem", "Record", "Records", "State", "Voucher"]

"""The targets of `fuzz_parsers.py`.

A target takes a scratch folder and gives a case. A case takes a seeded generator, and gives how many inputs
it tried and how many of them got past the parser's first check. Whatever it raises is a fault.
"""

from collections.abc import Callable
from random import Random

type Case = Callable[[Random], tuple[int, int]]

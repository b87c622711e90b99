"""Writes text as CSV that a spreadsheet shows and never runs."""

import re

RISKY_FIRST = "=+-@\t\r"  # a spreadsheet runs a cell that starts with one of these


def cell(text: str) -> str:
    if text and text[0] in RISKY_FIRST:
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",\r\n]', text) else text

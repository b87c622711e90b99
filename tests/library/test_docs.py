"""The tables of fields in docs/features.md are made from the schemas. Run this file to rewrite them."""

import re
from pathlib import Path

from greywatch import kdd99, live
from greywatch.schema import CONTEXT

PAGE = Path(__file__).parents[2] / "docs" / "features.md"
TABLES = {"context": CONTEXT, "kdd99": kdd99.SCHEMA.fields, "live": live.SCHEMA.fields}


def values(field):
    """The rule that an error states, less what the page says once of all numbers."""
    rule = re.sub(r"^a finite number(,| from) ", "", field.rule)
    return re.sub(r"^a whole number(,| from) ", "whole, ", rule) + ", or null" * field.nullable


def table(match):
    rows = (f"| `{field.name}` | {values(field)} | {field.meaning} |\n" for field in TABLES[match[1]])
    return f"<!-- {match[1]} -->\n| field | values | meaning |\n| --- | --- | --- |\n{''.join(rows)}"


def current_page():
    page, tables = re.subn(r"<!-- (\w+) -->\n(\|.*\n)*", table, PAGE.read_text())
    assert tables == len(TABLES)
    return page


def test_the_docs_list_the_fields_as_the_schemas_have_them():
    assert PAGE.read_text() == current_page()


if __name__ == "__main__":
    PAGE.write_text(current_page())

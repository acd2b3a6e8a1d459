from collections import Counter

from node_agent.protocol.errors import Exit
from scripts import write_errors_doc


def test_the_page_of_error_codes_is_current():
    is_current = write_errors_doc.PAGE.read_text() == write_errors_doc.page()
    assert is_current, "run: python -m scripts.write_errors_doc"


def test_each_code_has_one_meaning_and_a_documented_exit():
    codes = write_errors_doc.codes()
    assert [name for name, count in Counter(c.name for c in codes).items() if count > 1] == []
    exits = {number for name, number in vars(Exit).items() if name.isupper()}
    assert {code.exit_code for code in codes} <= exits == set(write_errors_doc.MEANINGS)

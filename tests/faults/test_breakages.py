import ast

import pytest

from campaign.breakages import BREAKAGES
from campaign.checks import CHECKS
from tests.support import outside


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_has_a_breakage_that_still_fits_the_product(check):
    breakage = BREAKAGES[check]
    source = (outside.CHECKOUT / breakage.file).read_text()
    assert ast.dump(ast.parse(breakage.edit(source))) != ast.dump(ast.parse(source))

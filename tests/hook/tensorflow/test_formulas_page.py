from scripts import formulas


def test_the_page_is_current():
    assert formulas.PAGE.read_text() == formulas.page(), "run: python scripts/formulas.py"

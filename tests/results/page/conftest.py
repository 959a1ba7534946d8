from tests.support.review import browser, page, tab  # noqa: F401

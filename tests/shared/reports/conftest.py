from tests.shared.review.test_page import browser, page

__all__ = ["browser", "page"]

"""Checks of a report in a browser."""

# What a report's margins leave of a sheet of Letter, which is shorter than A4, in CSS pixels.
LETTER = {"width": 725, "height": 965}
LEAST_PICTURE_PX = 110  # 3 cm


def assert_first_sheet_holds(page, *selectors):
    """Everything that the selectors match is on the first printed sheet, at a legible size."""
    page.emulate_media(media="print")
    page.set_viewport_size(LETTER)
    for selector in selectors:
        boxes = [each.bounding_box() for each in page.locator(selector).all()]
        assert boxes, selector
        assert all(box["y"] + box["height"] <= LETTER["height"] for box in boxes), selector
        assert "img" not in selector or min(box["height"] for box in boxes) > LEAST_PICTURE_PX

from playwright.sync_api import expect


def test_an_unknown_address_gets_a_page_that_says_so(site, visit):
    page = (visitor := visit(site)).go("/nowhere")
    expect(page.get_by_role("heading", name="There is nothing here")).to_be_visible()
    assert visitor.barriers() == []

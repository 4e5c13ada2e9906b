import numpy as np
import plotly.graph_objects as go
import pytest
from playwright.sync_api import expect

from edge.web.page import Fact, Notice, Section, Table, chart_text, number, write_page
from tests.support.browser import table_rows, visit

MARKUP = '</script><img src=x onerror="alert(1)"><a href="x">&amp;'


def test_text_stays_text_everywhere_and_the_chart_draws_from_the_one_file(browser, tmp_path):
    figure = go.Figure([go.Scatter(y=np.array([1.0, np.nan, 3.0]), name=chart_text(MARKUP)), go.Bar(y=[1, 2])])
    table = Table(["Name", "kg"], [[MARKUP, np.float64(1234.56)], ["none", np.nan]])
    blocks = [MARKUP, Notice(MARKUP), Fact(MARKUP, MARKUP, MARKUP, MARKUP), table, figure]
    write_page(tmp_path / "page.html", MARKUP, [Section("All", blocks), Section(MARKUP, [])], MARKUP)
    with visit(browser, (tmp_path / "page.html").as_uri(), color_scheme="dark") as page:
        expect(page.locator(".legendtext").first).to_have_text(MARKUP)
        expect(page.locator("h1")).to_have_text(MARKUP)
        assert page.locator("img, a").count() == 0
        assert table_rows(page, "All") == [{"Name": MARKUP, "kg": "1,235"}, {"Name": "none", "kg": "\N{EN DASH}"}]
        assert page.pdf().startswith(b"%PDF")


def test_a_page_with_no_chart_leaves_out_the_chart_library(tmp_path):
    write_page(tmp_path / "page.html", "Plain", [Section("Table", [Table(["a"], [])])])
    assert "<script" not in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("value", "decimals", "text"),
    [(12345.6, None, "12,346"), (1.2345, None, "1.23"), (0.01234, None, "0.0123"), (7, None, "7"), (-0.01, 1, "0.0")],
)
def test_numbers(value, decimals, text):
    assert number(value, decimals) == text

import pytest

from tests import manual, public_api

pytestmark = pytest.mark.torch


@pytest.mark.parametrize("page", manual.pages(with_torch=True), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_page(page)


def test_names_and_signatures():
    assert public_api.actual("cann_ops.torch") == public_api.recorded("cann_ops.torch")

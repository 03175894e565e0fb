import pytest

from tests import manual


@pytest.mark.parametrize("page", manual.pages(with_torch=False), ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual.run_page(page)


@pytest.mark.parametrize(
    "module", ["cann_ops", "cann_ops.acl", "cann_ops.ndimage", "cann_ops.tensor_util"]
)
def test_the_docstrings_examples_hold(module):
    failed, attempted = manual.run_docstrings(module)
    assert attempted and not failed

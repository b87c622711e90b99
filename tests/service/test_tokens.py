import pytest

from greywatch.errors import GreywatchError
from greywatch_service.settings import Settings
from greywatch_service.tokens import load_tokens


@pytest.mark.parametrize("link", ["tokens", "tokens/admin"])
def test_made_tokens_that_cannot_be_reached_do_not_leave_the_service_open(tmp_path, link):
    """A link to itself stands in for another user's folder, which root could read."""
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / link)
    with pytest.raises(GreywatchError, match=r"cannot (look for|read) .*tokens"):
        load_tokens(Settings(data_dir=tmp_path))

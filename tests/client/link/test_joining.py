import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedheart.core.errors import FedheartError
from fedheart.core.process import free_port
from fedheart_client.home import SiteHome
from fedheart_client.link import joining
from fedheart_client.setup import read_invitation, set_up_site
from fedheart_server.link.listener import listening
from tests.federation import Federation

DIRECT = {"network": {"proxy": "none"}}


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    federation = Federation(tmp_path_factory.mktemp("joining"))
    with listening(federation.server):
        yield federation


def test_an_invitation_survives_mail_and_files(federation, tmp_path):
    invitation = federation.invite("Hôpital du Nord")
    wrapped = "\r\n  ".join(textwrap.wrap(invitation.encode(), 72))
    (tmp_path / "invitation.txt").write_text(f"{wrapped}\n", encoding="utf-8-sig")
    for given_as in (invitation.encode(), wrapped, str(tmp_path / "invitation.txt")):
        assert read_invitation(given_as) == invitation


@pytest.mark.parametrize("name", ["a", "ab", "abc"])  # Each length of base64's padding.
def test_an_invitation_is_found_in_a_whole_mail(federation, name):
    invitation = federation.invite(name)
    quoted = "\r\n> ".join(textwrap.wrap(invitation.encode(), 72))
    for ending in ("", "Tom", "Best wishes, Tom", invitation.encode()):
        mail = f"Dear Zoë, it starts with fedheart1_:\r\n\r\n> {quoted}\r\n\r\n{ending}"
        assert read_invitation(mail) == invitation
    with pytest.raises(FedheartError, match=f"invitations for '{name}', 'z'"):
        read_invitation(f"{quoted}\nand\n{federation.invite('z').encode()}")


def test_a_mistyped_file_name_is_called_one():
    with pytest.raises(FedheartError, match=r"There is no file nort\.txt"):
        read_invitation("nort.txt")


def test_joining_twice_says_that_once_was_enough(federation, tmp_path):
    invitation, home = federation.invite("twice"), federation.site("twice")
    set_up_site(home, invitation, DIRECT)
    for tables in (DIRECT, {"datasets": {"local": {"path": str(tmp_path)}}}):
        with pytest.raises(FedheartError, match="has joined already as twice"):
            set_up_site(home, invitation, tables)


@given(st.integers(0, 700), st.text(max_size=20))
def test_part_of_an_invitation_gets_one_message(federation, length, tail):
    with pytest.raises(FedheartError, match="not a whole invitation"):
        read_invitation(federation.invite("cut").encode()[:length] + tail)


def test_the_next_public_name_is_tried_when_the_first_is_silent(federation):
    invitation = federation.invite("second")
    urls = (f"https://127.0.0.1:{free_port()}", *invitation.urls)
    set_up_site(federation.site("second"), invitation.model_copy(update={"urls": urls}), DIRECT)
    assert federation.site("second").enrolment().url == urls[1]


def test_a_join_that_broke_after_the_server_agreed_can_be_repeated(federation, monkeypatch):
    invitation, home = federation.invite("unlucky"), federation.site("unlucky")
    with monkeypatch.context() as patch:
        patch.setattr(joining, "write_record", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            set_up_site(home, invitation, DIRECT)
    set_up_site(home, invitation, DIRECT)
    assert home.name == "unlucky"


def test_a_mistake_does_not_spend_the_invitation_or_touch_other_files(federation, tmp_path):
    invitation, other = federation.invite("careful"), federation.join("other")
    (tmp_path / "thesis.txt").touch()
    before = other.key_file.read_bytes()
    for home, tables, words in (
        (other, DIRECT, "already belongs to other"),
        (SiteHome(tmp_path), DIRECT, "holds other files"),
        (SiteHome(tmp_path / "a"), {"datasets": {"a": {"path": tmp_path / "b"}}}, "not a folder"),
        (SiteHome(tmp_path / "a"), {"datasets": {"a": {"path": tmp_path}}}, "inside the data"),
    ):
        with pytest.raises(FedheartError, match=words):
            set_up_site(home, invitation, tables)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
    assert other.key_file.read_bytes() == before
    set_up_site(federation.site("careful"), invitation, DIRECT)

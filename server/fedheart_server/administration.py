"""What a coordinator does to the server's folder. The server need not be running."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

import tomli_w

from fedheart.core.config import Record
from fedheart.core.errors import FedheartError
from fedheart.core.files import write_atomically
from fedheart.core.process import is_locked, make_private_folder
from fedheart.core.store import read_record
from fedheart.federation.transport.enrolment import Invitation
from fedheart_server.home import ServerHome, ServerSettings
from fedheart_server.link.certificates import Authority, ServerCertificate
from fedheart_server.link.register import Presence, Register, SiteState


class SiteEntry(Record):
    """A site, as the coordinator sees it."""

    name: str
    expires: datetime
    """When its invitation does."""
    joined: datetime | None
    revoked: datetime | None
    state: SiteState
    online: bool


def create_server(path: Path, settings: ServerSettings) -> ServerHome:
    home = ServerHome(path)
    if home.settings_file.exists():
        raise FedheartError(
            f"{home.path} already holds a server. To change its names or port, edit "
            f"{home.settings_file.name} there and start it again: sites need no new invitation."
        )
    if home.path.exists() and any(home.path.iterdir()):
        raise FedheartError(f"{home.path} is not empty. Name a new folder with --dir.")
    if settings.certificate:
        ServerCertificate(home, settings).refresh()
    make_private_folder(home.path)
    try:
        if not settings.certificate:
            Authority(home.tls).create()
        Register(home.register_file).create()
        home.runs.mkdir()
        content = tomli_w.dumps(settings.model_dump(mode="json", exclude_none=True))
        write_atomically(home.settings_file, content)
    except BaseException:
        shutil.rmtree(home.path)
        raise
    return home


def invite(home: ServerHome, name: str, life: timedelta) -> Invitation:
    settings = home.settings()
    authority = ServerCertificate(home, settings).authority_pem()
    token, expires = Register(home.register_file).invite(name, life)
    return Invitation(
        site=name, urls=settings.urls, authority=authority, token=token, expires=expires
    )


def list_sites(home: ServerHome) -> list[SiteEntry]:
    online: tuple[str, ...] = ()
    if home.presence_file.exists() and is_locked(home.path):
        online = read_record(Presence, home.presence_file).online
    return [
        SiteEntry(
            name=name,
            expires=entry.expires,
            joined=entry.joined,
            revoked=entry.revoked,
            state=entry.state,
            online=entry.state == "joined" and name in online,
        )
        for name, entry in sorted(Register(home.register_file).sites().items())
    ]

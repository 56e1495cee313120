import shutil
from pathlib import Path

import pytest

from fedheart.core.config import load_toml
from fedheart.core.errors import FedheartError
from fedheart.study.study import Study
from fedheart_client.check import check_site
from fedheart_client.home import SiteSettings
from fedheart_server.home import ServerHome, ServerSettings
from fedheart_server.link.listener import listening
from fedheart_server.queue import Queue
from tests.federation import Federation

EXAMPLES = Path(__file__).parents[2] / "sites_config"


def test_the_example_settings_load():
    server = load_toml(ServerSettings, EXAMPLES / "server.toml")
    assert server.urls == ("https://fed.example.org:443", "https://203.0.113.7:443")
    assert server.listen_address == ("0.0.0.0", 8443)
    assert load_toml(SiteSettings, EXAMPLES / "site.toml").compute.device == "cuda:1"


def test_ipv6_addresses_get_their_brackets():
    settings = ServerSettings(names=["::1"], listen="[::]:9")
    assert (settings.urls, settings.listen_address) == (("https://[::1]:8443",), ("::", 9))


def test_a_copy_of_the_folder_is_a_whole_backup(tmp_path):
    federation = Federation(tmp_path)
    with listening(federation.server):
        site = federation.join("north")
    run = federation.start_run({"task": "cmr"})
    restored = ServerHome.open(shutil.copytree(federation.server.path, tmp_path / "restored"))
    shutil.rmtree(federation.server.path)
    with listening(restored):
        assert {check.state for check in check_site(site, network_only=True)} == {"ok"}
    assert Queue(restored).find(None).id == run.id


def test_runs_are_numbered_in_order_and_a_damaged_one_hides_no_other(tmp_path):
    federation = Federation(tmp_path)
    queue = Queue(federation.server)
    with pytest.raises(FedheartError, match="No site has joined"):
        queue.add(Study(task="cmr"), None)
    federation.invite("north")
    with pytest.raises(FedheartError, match="shows north as joined"):
        queue.add(Study(task="cmr"), None)
    study = Study(task="cmr", name="../Étude 1", federation={"sites": ["north"]})
    assert (queue.not_awaited(Study(task="cmr")), queue.not_awaited(study)) == (["north"], [])
    with pytest.raises(FedheartError):
        queue.add(study, tmp_path / "no-such-model.safetensors")
    runs = [queue.add(study, None) for _ in range(11)]
    assert sorted(federation.server.runs.iterdir()) == sorted(run.path for run in runs)
    assert queue.folders() == [run.path for run in runs]
    assert queue.find(None).id == queue.find("11").id == runs[-1].id
    (runs[0].path / "status.json").write_text("{")
    runs[1].begin()
    assert queue.find(None).id == runs[1].id
    assert "status.json is damaged" in federation.coordinator("run", "list").stdout

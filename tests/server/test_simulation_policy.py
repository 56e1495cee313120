"""A real site's policy, as a simulation takes it."""

import pytest

import fedheart
from fedheart.core.errors import FedheartError
from fedheart_server.simulation.policy import policy_table, read_policy

SITE = f"""
[datasets.cine]
path = "/nowhere"

[policy]
approval = "manual"
datasets = ["cine"]
min_patients = 11
peers = {{ north = "{"a" * 64}" }}
"""


def test_its_minimums_hold_and_what_names_its_own_data_and_peers_does_not(tmp_path):
    (tmp_path / "site.toml").write_text(SITE, encoding="utf-8-sig", newline="\r\n")
    expected = {"min_patients": 11, "secure_aggregation": True, "approval": "automatic"}
    for given in (tmp_path / "site.toml", str(tmp_path)):
        assert policy_table(read_policy(given)) == expected


def test_an_empty_table_means_a_real_sites_defaults_and_none_means_no_minimums():
    assert policy_table(read_policy({})) == {"approval": "automatic"}
    assert policy_table(None)["min_patients"] == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[policy]\nmin_patient = 3", "mine.toml: policy: unknown key .* 'min_patients'"),
        ("[policy]\nmin_patients = 0", "mine.toml: policy.min_patients"),
        ("task = 'cmr'", "mine.toml: unknown key 'task'"),
        ("", "holds no settings"),
    ],
)
def test_a_faulty_file_is_named_before_any_folder_is_made(tmp_path, text, words):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(FedheartError, match=words):
        fedheart.simulate(tmp_path, task="cmr", out=tmp_path / "run", policy=tmp_path / "mine.toml")
    assert not (tmp_path / "run").exists()

"""docker-compose.yml and the files it mounts, as far as they can be checked without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import asyncpg
import pytest
import yaml

from stead.local.programs import fetch
from stead.local.temporal import DYNAMIC_CONFIG, SEARCH_ATTRIBUTES
from stead.settings import Settings

ROOT = Path(__file__).parent.parent
REQUIRED = {
    "POSTGRES_PASSWORD": "superuser1",
    "STEAD_DB_PASSWORD": "app2",
    "TEMPORAL_DB_PASSWORD": "engine3",
    "STEAD_API_KEY": "operator4",
    "STEAD_AGENTS": "support.py",
}


# Settings of the client and of `stead up`, and those that Compose itself reads.
NOT_FOR_A_PROCESS = {
    "STEAD_SCRIPTED_URL",
    "STEAD_HOME",
    "STEAD_URL",
    "STEAD_WORKERS",
    "STEAD_PORT",
    "TEMPORAL_PORT",
    "TEMPORAL_UI_PORT",
    "TEMPORAL_RETENTION",
    "TEMPORAL_HISTORY_SHARDS",
}
API_ONLY = ("STEAD_OIDC_", "STEAD_SLACK_")
WORKER_ONLY = ("ANTHROPIC_", "AWS_", "OTEL_", "CLOUD_ML_")


def as_lines(settings):
    return "".join(f"{name}='{value}'\n" for name, value in settings.items())


def documented_settings():
    pages = [ROOT / "README.md", ROOT / ".env.example", *ROOT.glob("docs/*.md")]
    pattern = r"\b(?:STEAD|TEMPORAL|ANTHROPIC|OTEL|AWS|CLOUD_ML)_[A-Z_]*[A-Z]\b"
    named = {name for page in pages for name in re.findall(pattern, page.read_text())}
    named |= {f"STEAD_{name.upper()}" for name in Settings.model_fields}
    return sorted(named - NOT_FOR_A_PROCESS - set(REQUIRED))


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Runs `docker-compose config` on a copy, away from any .env of the developer's."""
    program = fetch("docker-compose", ["docker-compose>=2.24,<6"]) / "bin" / "docker-compose"
    folder = tmp_path_factory.mktemp("compose")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    shutil.copytree(ROOT / "deploy", folder / "deploy")

    (folder / "agents").mkdir()

    def run(env, *, dotenv=None, agents_env=None):
        (folder / ".env").write_text((ROOT / ".env.example").read_text() + as_lines(dotenv or {}))
        (folder / "agents" / ".env").write_text(as_lines(agents_env or {}))
        command = [program, "config", "--format", "json"]
        return subprocess.run(command, cwd=folder, env={"HOME": str(folder), **env}, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def services(config):
    done = config(REQUIRED)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", REQUIRED)
def test_no_secret_has_a_default(config, missing):
    done = config({name: value for name, value in REQUIRED.items() if name != missing})
    assert done.returncode != 0
    assert missing in done.stderr


def test_ports_are_published_on_loopback_only(services):
    published = {
        name: [port["host_ip"] for port in each["ports"]] for name, each in services.items() if "ports" in each
    }
    assert published == {"api": ["127.0.0.1"], "temporal": ["127.0.0.1"], "temporal-ui": ["127.0.0.1"]}


def test_everything_but_the_jobs_has_a_health_check_and_restarts(services):
    watched = {name for name, each in services.items() if "healthcheck" in each and "restart" in each}
    assert set(services) - watched == {"temporal-schema", "temporal-namespace"}


def test_mounted_files_exist_and_are_read_only(services):
    mounts = [mount for each in services.values() for mount in each.get("volumes", []) if mount["type"] == "bind"]
    assert all(mount["read_only"] for mount in mounts)
    assert [mount["target"] for mount in mounts if not Path(mount["source"]).exists()] == []


def test_downloads_outlive_a_worker_in_a_volume_that_its_user_owns(services):
    (cache,) = [mount for mount in services["worker"]["volumes"] if mount["type"] == "volume"]

    assert (cache["source"], cache["target"], cache.get("read_only")) == ("cache", "/home/stead/.cache", None)
    # A new volume takes its owner from the image's folder.
    assert f"install -d -o stead {cache['target']}" in (ROOT / "Dockerfile").read_text()


def test_worker_holds_no_secret_but_its_database_password(services):
    worker = json.dumps(services["worker"])
    assert [name for name, value in REQUIRED.items() if value in worker] == ["STEAD_DB_PASSWORD", "STEAD_AGENTS"]


def test_workers_scale_and_get_longer_to_stop_than_they_drain(config):
    done = config(REQUIRED | {"STEAD_DRAIN_SECONDS": "120", "STEAD_WORKERS": "3"})
    worker = json.loads(done.stdout)["services"]["worker"]
    assert worker["deploy"]["replicas"] == 3
    assert (worker["environment"]["STEAD_DRAIN_SECONDS"], worker["stop_grace_period"]) == ("120", "2m15s")


def test_api_and_workers_agree_on_links_and_on_where_webhooks_may_go(config):
    shared = {"STEAD_PUBLIC_URL": "https://stead.example.com", "STEAD_WEBHOOK_ALLOW": "10.0.0.0/24"}
    services = json.loads(config(REQUIRED | shared).stdout)["services"]

    for name in ("api", "worker"):
        assert shared.items() <= services[name]["environment"].items()


def test_every_documented_setting_in_env_reaches_the_processes_that_read_it(config):
    given = dict.fromkeys(documented_settings(), "77")

    services = json.loads(config(REQUIRED, dotenv=given).stdout)["services"]

    assert [name for name in given if services["worker"]["environment"].get(name) == "77"] == [
        name for name in given if not name.startswith(API_ONLY)
    ]
    assert [name for name in given if services["api"]["environment"].get(name) == "77"] == [
        name for name in given if not name.startswith(WORKER_ONLY)
    ]


@pytest.mark.parametrize("also_in_env", [False, True])
def test_no_documented_setting_in_the_agents_env_is_overridden(config, also_in_env):
    given = dict.fromkeys(documented_settings(), "77")
    dotenv = dict.fromkeys(given, "11") if also_in_env else {}

    worker = json.loads(config(REQUIRED, dotenv=dotenv, agents_env=given).stdout)["services"]["worker"]

    assert {name: worker["environment"].get(name) for name in given} == given


def test_processes_reach_the_bundled_servers_and_get_no_setting_that_nobody_gave(services):
    defaults = {
        "STEAD_DATABASE_URL": "postgresql://stead:app2@postgres:5432/stead",
        "TEMPORAL_ADDRESS": "temporal:7233",
        "STEAD_TEMPORAL_UI_URL": "http://127.0.0.1:8233",
    }

    assert services["api"]["environment"] == {**defaults, "STEAD_API_KEY": "operator4"}
    assert services["worker"]["environment"] == {**defaults, "ANTHROPIC_API_KEY": ""}


def test_temporal_is_tuned_as_it_is_locally():
    production = yaml.safe_load((ROOT / "deploy/temporal-config.yaml").read_text())
    different = [
        name for name, value in DYNAMIC_CONFIG.items() if production.get(name) != [{"value": json.loads(value)}]
    ]
    assert different == ["history.timerProcessorMaxTimeShift"]


def test_namespace_job_creates_the_search_attributes_and_can_run_again(servers, tmp_path):
    temporal = servers.temporal
    env = {
        "PATH": f"{temporal.program.parent}:{os.defpath}",
        "HOME": str(tmp_path),
        "TEMPORAL_ADDRESS": temporal.address,
        "TEMPORAL_NAMESPACE": "fresh",
        "RETENTION": "720h",
    }
    for _ in range(2):
        subprocess.run(["sh", ROOT / "deploy/temporal-namespace.sh"], env=env, check=True, timeout=60)
    listing = [temporal.program, "operator", "search-attribute", "list", "--output", "json"]
    found = json.loads(subprocess.check_output(listing, env=env))["customAttributes"]
    assert found == dict.fromkeys(SEARCH_ATTRIBUTES, "INDEXED_VALUE_TYPE_KEYWORD")


async def test_each_database_role_opens_only_its_own_databases(servers):
    # The embedded server already has a role and a database named stead.
    script = re.sub(r"\bstead\b", "app", (ROOT / "deploy/databases.sql").read_text())
    postgres = servers.postgres
    psql = postgres.binaries / "psql"
    subprocess.run([psql, "-Xv", "ON_ERROR_STOP=1", postgres.url], input=script, text=True, env=REQUIRED, check=True)
    server = f"127.0.0.1:{postgres.port}"
    connection = await asyncpg.connect(f"postgresql://app:app2@{server}/app")
    await connection.execute("CREATE EXTENSION IF NOT EXISTS vector; CREATE TABLE facts (embedding vector(3))")
    await connection.close()
    connection = await asyncpg.connect(f"postgresql://temporal:engine3@{server}/temporal_visibility")
    await connection.execute("CREATE EXTENSION btree_gin")  # Temporal's schema installs it.
    await connection.close()
    with pytest.raises(asyncpg.InsufficientPrivilegeError):
        await asyncpg.connect(f"postgresql://app:app2@{server}/temporal")

"""Starting a real Temporal server, and talking to it, when it does not behave."""

import asyncio
import contextlib

import pytest

from rig.fleet import TEMPORAL, Fleet
from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet import temporal

pytestmark = pytest.mark.slow

ANSWERS_THEN_CRASHES_ONCE = f"""import os, subprocess, sys, time
argv = [{str(TEMPORAL)!r}, *sys.argv[1:]]
if os.path.exists("crashed"):
    os.execv(argv[0], argv)
with subprocess.Popen(argv, stdout=subprocess.PIPE) as server:
    server.stdout.readline()
    time.sleep(1)
    server.kill()
open("crashed", "w").close()
"""


@pytest.fixture
def fleet(tools, models):
    with Fleet(tools, models.url) as stopped:
        yield stopped


class Relay:
    """Passes connections on to a port. While `drops_next` is set, the next data ends its connection instead."""

    def __init__(self, port):
        self._port, self.drops_next = port, False

    async def serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(self._copy(from_client, to_server), self._copy(from_server, to_client))

    async def _copy(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                if self.drops_next:
                    self.drops_next = False
                    return
                writer.write(data)


def test_a_server_that_crashes_before_it_has_finished_starting_is_started_again(fleet):
    fleet.home.stand_in("temporal", ANSWERS_THEN_CRASHES_ONCE)

    fleet.up()

    assert (fleet.home.state / "fleet/crashed").exists() and fleet.tfx("fleet", "status")["workers"] == []


def test_a_server_that_always_crashes_is_reported_with_its_log(fleet):
    fleet.home.stand_in("temporal", "raise SystemExit('no room')")

    assert "server.log" in fleet.tfx("fleet", "up")["error"]["fix"] and fleet.server_log() == "no room\n"


def test_listing_the_workers_outlasts_one_failed_call(fleet):
    fleet.up()
    relay = Relay(FleetSettings(fleet.address).port)

    async def list_through_the_relay():
        with contextlib.closing(await asyncio.start_server(relay.serve, "127.0.0.1")) as listener:
            client = await temporal.connect(FleetSettings(f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"))
            relay.drops_next = True
            return await temporal.list_workers(client)

    assert asyncio.run(list_through_the_relay()) == [] and not relay.drops_next

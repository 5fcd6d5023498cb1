"""The connection to Temporal. It starts threads, so a process that may yet fork asks by way of `runs.aside`."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet.messages import VERSION, Offer
from tfx_plugin.runs.records import decode
from tfx_plugin.state.errors import Misuse, TfxError
from tfx_plugin.state.text import one_line

API_KEY = "TEMPORAL_API_KEY"
TIMEOUT = timedelta(seconds=5)


class Unreachable(TfxError):
    """Temporal did not answer, or refused."""


@contextlib.contextmanager
def explained(fleet: FleetSettings) -> Iterator[None]:
    try:
        yield
    except (RPCError, RuntimeError, TimeoutError, ValueError) as error:
        is_down = isinstance(error, RPCError) and error.status == RPCStatusCode.UNAVAILABLE
        if fleet.is_local and (is_down or "ConnectionRefused" in str(error)):
            message, fix = f"no Temporal server answers at {fleet.address}", "start one with `tfx fleet up`"
        elif _is_refusal(error):
            message = f"Temporal at {fleet.address} does not let you in"
            fix = f"set {API_KEY} to a key for the namespace {fleet.namespace}; it is sent only with TLS"
        else:
            message = f"Temporal at {fleet.address} cannot be used: {one_line(str(error), 200) or 'it is silent'}"
            fix = f"see to address, namespace and tls under [fleet] in your config.toml, and to {API_KEY}"
        raise Unreachable(message, fix=fix) from None


async def connect(fleet: FleetSettings, identity: str = "tfx") -> Client:
    connecting = Client.connect(
        fleet.address, namespace=fleet.namespace, api_key=_api_key(fleet), tls=_tls(fleet), identity=identity
    )
    with explained(fleet):
        return await asyncio.wait_for(connecting, 3 * TIMEOUT.seconds)


async def offers(client: Client) -> list[Offer]:
    """Every worker polls for workflow tasks, however busy its slots are."""
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=VERSION),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    pollers = (await client.workflow_service.describe_task_queue(request, timeout=TIMEOUT)).pollers
    latest_last = sorted(pollers, key=lambda poller: poller.last_access_time.ToNanoseconds())
    by_machine = {offer.machine: offer for offer in (decode(Offer, poller.identity) for poller in latest_last)}
    return [by_machine[name] for name in sorted(by_machine)]


def survey(fleet: FleetSettings) -> list[Offer]:
    async def ask() -> list[Offer]:
        return await offers(await connect(fleet))

    with explained(fleet):
        return asyncio.run(ask())


def _is_refusal(error: Exception) -> bool:
    if isinstance(error, RPCError):
        return error.status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
    return "code: Unauthenticated" in str(error) or "code: PermissionDenied" in str(error)


def _api_key(fleet: FleetSettings) -> str | None:
    """A key that is meant for a cluster is not for whoever listens on a port here."""
    key = os.environ.get(API_KEY, "").strip()  # The client would drop one that ends in a line break, without a word.
    return key if key and _tls(fleet) else None


def _tls(fleet: FleetSettings) -> TLSConfig | bool:
    files = (fleet.tls_ca, fleet.tls_cert, fleet.tls_key)
    if not (fleet.tls if fleet.tls is not None else any(files) or not fleet.is_local):
        return False
    try:
        authority, certificate, key = (Path(name).expanduser().read_bytes() if name else None for name in files)
    except OSError as error:
        raise Misuse(f"{error.filename} cannot be read", fix="correct it under [fleet] in your config.toml") from None
    return TLSConfig(server_root_ca_cert=authority, client_cert=certificate, client_private_key=key)

"""A machine's place in the fleet: what it offers, and its attempts at errands, with their heartbeats."""

import asyncio
import contextlib
import hashlib
import logging
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from tfx_plugin.config.settings import FleetSettings
from tfx_plugin.fleet import link, messages
from tfx_plugin.fleet.attempt import Attempt, clear_lost
from tfx_plugin.fleet.depot import Depot
from tfx_plugin.fleet.messages import Offer, SignIn, Ticket
from tfx_plugin.fleet.workflow import ErrandWorkflow
from tfx_plugin.git.command import git
from tfx_plugin.routing.choice import Candidate
from tfx_plugin.runs.available_lanes import AvailableLanes
from tfx_plugin.runs.records import encode
from tfx_plugin.state import locks, paths
from tfx_plugin.state.errors import Misuse

_BEAT = timedelta(seconds=0.5)


def sign_ins(available: AvailableLanes) -> list[SignIn]:
    lanes = (Candidate(name, lane.profile, "", None) for name, lane in available.settings.lanes.items())
    allowed = (lane for lane in lanes if available.lasting_obstacle(lane.lane, named=False) is None)
    return [SignIn(lane.lane, billing) for lane in allowed if (billing := available.billing(lane)) != "unknown"]


def serve(
    fleet: FleetSettings,
    remote: str,
    offer: Offer,
    available: AvailableLanes,
    say: Callable[[str], None],
    *,
    tied: bool,
) -> None:
    """Until it is told to stop or, if `tied`, its input ends."""
    logging.getLogger("temporalio.activity").setLevel(logging.ERROR)  # It would repeat each fault, with a traceback.
    folder = Path(paths.private_state_dir("fleet"))
    if (lock := locks.try_hold(str(folder / f"worker-{offer.machine}.lock"))) is None:
        raise Misuse(f"a worker named {offer.machine} is running here", fix="stop it, or pass another --name")
    with lock, ThreadPoolExecutor(offer.slots) as slots:
        repository = folder / f"{offer.machine}-{hashlib.sha256(os.fsencode(remote)).hexdigest()[:12]}.git"
        git(folder, "init", "--quiet", "--bare", "--template=", str(repository))
        clear_lost(repository)
        asyncio.run(_Machine(remote, offer, available, repository, slots, say).serve(fleet, tied))


class _Machine:
    def __init__(
        self,
        remote: str,
        offer: Offer,
        available: AvailableLanes,
        root: Path,
        slots: ThreadPoolExecutor,
        say: Callable[[str], None],
    ) -> None:
        self._remote, self._offer, self._available, self._root = remote, offer, available, root
        self._slots, self._say, self._busy = slots, say, 0

    async def serve(self, fleet: FleetSettings, tied: bool) -> None:
        offer, stopping = self._offer, _stop_request(tied)
        client = await link.connect(fleet, encode(offer))
        os.environ.pop(link.API_KEY, None)  # Or every job and check would inherit it.
        with link.explained(fleet):
            await link.offers(client)
        lanes = [sign_in.lane for sign_in in offer.sign_ins]
        queues = [*map(messages.lane_queue, [None, *lanes]), messages.machine_queue(offer.machine)]
        # No cache and few polls: whatever Temporal hands to a machine that has frozen must first time out.
        one_poll = PollerBehaviorSimpleMaximum(1)
        workers = [
            Worker(
                client,
                task_queue=messages.VERSION,
                workflows=[ErrandWorkflow],
                max_cached_workflows=0,
                workflow_task_poller_behavior=one_poll,
            ),
            *(
                Worker(
                    client,
                    task_queue=queue,
                    activities=[self.attempt],
                    max_concurrent_activities=offer.slots,
                    activity_task_poller_behavior=one_poll,
                    max_heartbeat_throttle_interval=2 * _BEAT,
                )
                for queue in queues
            ),
        ]
        running = asyncio.gather(*(worker.run() for worker in workers))
        self._say(f"{offer.machine} takes checks and jobs for {', '.join(lanes) or 'no lane'}, {offer.slots} at a time")
        self._say("whoever can push to the fleet's remote can run commands here, with your rights")
        with link.explained(fleet):
            running.add_done_callback(lambda _: stopping.set())
            await stopping.wait()
            await asyncio.gather(running, *(worker.shutdown() for worker in workers))

    @activity.defn(name=messages.ACTIVITY)
    async def attempt(self, ticket: Ticket) -> str:
        machine, info = self._offer.machine, activity.info()
        # Temporal counts slots for each queue, and a machine has several queues.
        if self._busy >= self._offer.slots or not self._offer.takes(ticket):
            raise _declined()
        name = f"{info.activity_id}-{info.attempt:06}"
        self._busy += 1
        try:
            if not re.fullmatch(r"[a-z0-9-]+", ticket.key + name):
                raise ValueError("the ticket's key is not one of ours")
            self._say(f"{ticket.key}: {ticket.lane or 'a check'} starts")
            attempt = Attempt(ticket, name, Depot(self._root, self._remote, ticket.key), self._offer, self._available)
            await self._see_through(attempt)
        except Exception as error:
            # Its text may quote a file, so it stays on this machine.
            self._say(f"{ticket.key}: failed: {error}")
            raise ApplicationError(machine, type=messages.FAULT, non_retryable=True) from None
        finally:
            self._busy -= 1
        self._say(f"{ticket.key}: {'answered' if attempt.is_wanted else 'given up'}")
        if not attempt.is_wanted:
            raise _declined()
        return name

    async def _see_through(self, attempt: Attempt) -> None:
        making = asyncio.get_running_loop().run_in_executor(self._slots, attempt.make)
        while not making.done():
            activity.heartbeat(self._offer.machine)
            if why := activity.cancellation_details():
                # A cancelled job still hands in what it has changed.
                attempt.is_wanted = why.cancel_requested
                attempt.stop()
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([making], timeout=_BEAT.total_seconds())
        making.result()


def _declined() -> ApplicationError:
    return ApplicationError(messages.DECLINED, type=messages.DECLINED, category=ApplicationErrorCategory.BENIGN)


def _stop_request(tied: bool) -> asyncio.Event:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def stop(*_: object) -> None:
        loop.call_soon_threadsafe(stopping.set)

    def stop_at_end_of_input() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        stop()

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), stop)
    if tied:
        threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    return stopping

"""A race: the same task on several lanes at once. The first to pass the check lands; the others are kept."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

from tfx_plugin.flows.teams.delivery import deliver, merge_command
from tfx_plugin.flows.teams.members import Piece, enlist, heed_messages, take_part
from tfx_plugin.flows.work.orders import order
from tfx_plugin.flows.work.persistence import by_check, persist
from tfx_plugin.flows.work.proof import is_test_file
from tfx_plugin.git import commits
from tfx_plugin.git.worktrees import Worktree
from tfx_plugin.runs.crew import Crew, Order
from tfx_plugin.runs.records import Job, Worker
from tfx_plugin.runs.run import NotDone, cancel_request
from tfx_plugin.runs.workshop import check_inside, inside, tidy_up, trunk_of


def flow(crew: Crew) -> None:
    run, team = crew.run, crew.run.request.team
    assert team
    racers = {lane: crew.for_worker(lane, index) for index, lane in enumerate(team.lanes, start=1)}
    trunk = trunk_of(run.record)
    base = run.step("base", str, trunk.catch_up)
    winner = run.step("winner", Piece, lambda: _race(crew, racers, base))
    run.notice(f"{winner.name} won the race")
    run.update(answer_path=str(winner.job.answer_path))
    # Checked once more, in a fresh worktree: the racer's pass may rest on ignored files, which do not land.
    if faults := deliver(crew, trunk, {winner.name: winner.commit}).faults:
        fix = f"run `{merge_command(run, winner.name)}` to resolve it"
        raise NotDone("conflict", f"{faults[0]} with your own edits", fix=fix)
    tidy_up(run, keeping=[lane for lane in racers if lane != winner.name])


def _race(crew: Crew, racers: Mapping[str, Crew], base: str) -> Piece:
    run = crew.run
    enlist(run, [Worker(lane, run.record.title, run.request.role) for lane in racers])
    reserves: list[Piece] = []
    with ThreadPoolExecutor(len(racers)) as pool:
        for future in as_completed([pool.submit(_racer, racer, base) for racer in racers.values()]):
            if (piece := future.result()) is None:
                continue
            changed = commits.differing(run.root, base, piece.commit)
            if not changed:
                run.notice(f"{piece.name} passed but changed nothing, so the others go on")
                reserves.insert(0, piece)
                continue
            if any(map(is_test_file, changed)):
                run.notice(f"{piece.name} passed but changed the tests, so it wins only if no other lane passes")
                reserves.append(piece)
                continue
            for lane in racers.keys() - {piece.name}:
                cancel_request(run.record, lane).touch()
            return piece
    run.stop_if_cancelled()
    if reserves:
        return reserves[0]
    run.update(verified=False)
    fix = f"their work is kept; mend one in its worktree, then run `{merge_command(run, 'LANE')}`"
    raise NotDone("failed", "no lane passed the check", fix=fix)


def _racer(crew: Crew, base: str) -> Piece | None:
    request = crew.run.request

    def work(worktree: Worktree) -> Job:
        assert request.check
        judge = by_check(crew, check_inside(worktree, request.check))
        cwd = inside(worktree, request.cwd)
        first = order(crew, "work", request.role, lane=crew.run.worker, task=request.task, cwd=cwd)

        def finish(asking: Order) -> Job:
            return persist(crew, asking, judge)

        return heed_messages(crew, first, finish(first), finish)

    return take_part(crew, lambda: base, work)

"""The tools of the message bus. Their docstrings are what a client's model reads."""

from asyncio import to_thread

from tfx_plugin.hub import bus, run_tools, waiting
from tfx_plugin.hub.bus import Message


async def register(name: str) -> object:
    """Join the message bus under a name, and list the agents on it."""
    return {"agents": await to_thread(bus.register, name)}


async def publish(sender: str, text: str, to: str = "", reply_to: int | None = None) -> object:
    """Send a note to one agent, or without to, to all. To answer a question, give its sender and its id as reply_to."""
    return {"delivered": len(await to_thread(bus.send, Message("note", sender, text, reply_to), to or None))}


async def ask(sender: str, to: str, text: str, wait: float = 30) -> object:
    """Ask an agent, and wait for the answer. A later answer comes by poll."""
    (question,) = await to_thread(bus.send, Message("question", sender, text), to)
    return {"id": question, "answers": await waiting.until(lambda: bus.answers(sender, question), wait)}


async def poll(name: str, ack: int = 0, wait: float = 0) -> object:
    """Read your oldest messages. They come again until you pass the last one's id as ack."""
    await to_thread(bus.acknowledge, name, ack)
    return {"messages": await waiting.until(lambda: bus.unread(name), wait)}


async def handoff(sender: str, to: str, text: str, run: str = "") -> object:
    """Pass work on to an agent: what is done, what is left, and the id of a run to take up."""
    run_id = (await run_tools.find(run)).id if run else None
    (letter,) = await to_thread(bus.send, Message("handoff", sender, text, run=run_id), to)
    return {"id": letter}

"""Each vendor's streaming API, as far as its CLI needs it."""

import json
import uuid

from rig.replies import Call, Say, Shell, Write

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
CACHED_TOKENS = 0


def _fresh(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _typed_stream(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _texts(parts):
    return [parts] if isinstance(parts, str) else [part["text"] for part in parts if "text" in part]


class Codex:
    path = "/v1/responses"

    @staticmethod
    def user_texts(body):
        return [text for item in body["input"] if item.get("role") == "user" for text in _texts(item["content"])]

    @staticmethod
    def stream(reply, body):
        match reply:
            case Shell(command):
                reply = Call("exec_command", {"cmd": command})
            case Write(path, content):
                lines = "".join(f"+{line}\n" for line in content.splitlines())
                reply = Call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch")
        if isinstance(reply, Say):
            content = [{"type": "output_text", "text": reply.text}]
            item = {"type": "message", "role": "assistant", "id": _fresh("m"), "content": content}
        else:
            script = f"text(await tools.{reply.name}({json.dumps(reply.arguments)}))"
            item = {"type": "custom_tool_call", "call_id": _fresh("c"), "name": "exec", "input": script}
        usage = {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        }
        response = {"id": _fresh("r")}
        thought = {"type": "response.reasoning_summary_text.delta", "item_id": "t", "summary_index": 0}
        thoughts = [thought | {"delta": piece} for piece in getattr(reply, "reasoning", ())]
        thinking = {"type": "response.output_item.added", "item": {"type": "reasoning", "id": "t", "summary": []}}
        return _typed_stream(
            [
                {"type": "response.created", "response": response},
                *([thinking, *thoughts] if thoughts else []),
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": {**response, "usage": usage}},
            ]
        )


class Claude:
    path = "/v1/messages?"

    @staticmethod
    def user_texts(body):
        return [text for turn in body["messages"] if turn["role"] == "user" for text in _texts(turn["content"])]

    @staticmethod
    def stream(reply, body):
        match reply:
            case Shell(command):
                reply = Call("Bash", {"command": command})
            case Write(path, content):
                reply = Call("Write", {"file_path": path, "content": content})
        if isinstance(reply, Say):
            block, stop = {"type": "text", "text": ""}, "end_turn"
            delta = {"type": "text_delta", "text": reply.text}
        else:
            block = {"type": "tool_use", "id": _fresh("toolu"), "name": reply.name, "input": {}}
            delta, stop = (
                {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)},
                "tool_use",
            )
        usage = {"input_tokens": INPUT_TOKENS - CACHED_TOKENS, "output_tokens": OUTPUT_TOKENS}
        usage["cache_read_input_tokens"] = CACHED_TOKENS
        message = {"id": _fresh("msg"), "type": "message", "role": "assistant", "model": body["model"]}
        return _typed_stream(
            [
                {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
                {"type": "content_block_start", "index": 0, "content_block": block},
                {"type": "content_block_delta", "index": 0, "delta": delta},
                {"type": "content_block_stop", "index": 0},
                {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
                {"type": "message_stop"},
            ]
        )


class Gemini:
    path = ":streamGenerateContent"

    @staticmethod
    def user_texts(body):
        return [text for turn in body["contents"] if turn["role"] == "user" for text in _texts(turn["parts"])]

    @staticmethod
    def stream(reply, body):
        match reply:
            case Shell(command):
                reply = Call("run_shell_command", {"command": command})
            case Write(path, content):
                reply = Call("write_file", {"file_path": path, "content": content})
        if isinstance(reply, Say):
            part = {"text": reply.text}
        else:
            part = {"functionCall": {"name": reply.name, "args": reply.arguments}}
        chunk = {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": INPUT_TOKENS,
                "cachedContentTokenCount": CACHED_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
                "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }
        return f"data: {json.dumps(chunk)}\n\n"

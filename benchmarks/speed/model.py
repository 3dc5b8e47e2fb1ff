"""A Messages API that costs almost nothing. It parses no request, so a long transcript does not slow it down.

Usage: python -m benchmarks.speed.model PORT
"""

import asyncio
import itertools
import json
import re
import sys
from contextlib import closing, suppress

from benchmarks.speed.work import MODEL, Job
from stead.model.compaction import ASK

_serial = itertools.count()
_PAGE_ID = b"toolu_page"


def _reply(body: bytes, job: Job) -> dict:
    at = body.rfind(_PAGE_ID)
    done = int(body[at + len(_PAGE_ID) : at + 30].partition(b"_")[0]) if at >= 0 else 0
    if ASK[:60].encode() in body:
        return {"type": "text", "text": "I have been reading the pages in order."}
    if done and body.rfind(b"Page %d: " % done) < 0:
        return {"type": "text", "text": f"The result of step {done} is missing."}
    if done >= job.steps:
        return {"type": "text", "text": job.answer}
    name = "refund" if b'"refund"' in body[:5000] + body[-5000:] else "read_page"
    arguments = {"number": done + 1, "seconds": job.tool_seconds}
    if b'"sleep"' in body[:5000] + body[-5000:]:
        name = "sleep"
        arguments = {"seconds": 86_400, "reason": "The page is not written yet."}
    return {"type": "tool_use", "id": f"toolu_page{done + 1}_{next(_serial)}", "name": name, "input": arguments}


def _message(block: dict, prompt_bytes: int) -> dict:
    usage = {"input_tokens": 4, "cache_read_input_tokens": prompt_bytes // 4, "output_tokens": 30}
    stop = {"stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn", "stop_sequence": None}
    head = {"id": f"msg_{next(_serial)}", "type": "message", "role": "assistant", "model": MODEL}
    return {**head, "content": [block], **stop, "usage": usage}


def _streamed(message: dict) -> str:
    (block,) = message["content"]
    if block["type"] == "text":
        start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        start, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    events = {
        "message_start": {"message": {**message, "content": [], "stop_reason": None}},
        "content_block_start": {"index": 0, "content_block": start},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": 30}},
        "message_stop": {},
    }
    return "".join(f"event: {name}\ndata: {json.dumps({'type': name, **data})}\n\n" for name, data in events.items())


async def _serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(ConnectionError, asyncio.IncompleteReadError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            kind, text = "application/json", "{}"
            if length := re.search(rb"(?i)content-length: *(\d+)", head):
                body = await reader.readexactly(int(length[1]))
                at = body.find(b" pages, think ")
                job = Job.in_text(body[at - 20 : at + 60].decode(errors="replace"))
                await asyncio.sleep(job.model_seconds)
                message = _message(_reply(body, job), len(body))
                streams = re.search(rb'"stream": ?true', body[:3000] + body[-3000:])
                kind, text = ("text/event-stream", _streamed(message)) if streams else (kind, json.dumps(message))
            writer.write(
                f"HTTP/1.1 200 OK\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()
            )


async def main(port: int) -> None:
    server = await asyncio.start_server(_serve, "127.0.0.1", port, limit=2**22, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))

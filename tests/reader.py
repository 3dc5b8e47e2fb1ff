"""Follows a page of the manual as its reader would, in real terminals.

A block after "Save this as `NAME`:" becomes that file, and a shell block is typed. A text block is what the commands
before it must print, with `...` for anything. Where one of its lines is a prompt, the answer after it is typed too.
"""

import os
import re
import signal
import sys
from pathlib import Path

import pexpect

from stead.local import ports
from tests.test_docs_examples import blocks

PATIENCE_SECONDS = 150
PROMPT = re.compile(r"(\[.*\?) (\w)")


def free_temporal_port():
    while not ports.is_free((port := ports.reserve()) + 1000):
        continue
    return port


class Reader:
    def __init__(self, folder):
        self.folder = folder
        self.terminals = []
        self.server = None

    def follow(self, page, start, end):
        """Do what the page says from one heading up to another."""
        lines = page.read_text().splitlines()
        section = range(lines.index(start), lines.index(end))
        for language, line, text in blocks(page):
            if line not in section:
                continue
            introduction = " ".join(lines[line - 5 : line - 1])
            if saved := re.search(r"Save this as `(\S+)`:", introduction):
                (self.folder / saved[1]).write_text(text)
            elif language == "sh":
                self.type(text)
            else:
                assert language == "text", f"Nothing says what to do with the block at line {line}"
                self.read(text)
        self.finish_commands()

    def type(self, commands):
        self.finish_commands()
        # The reader's default ports may be taken here.
        up = f"exec stead up --port {ports.reserve()} --temporal-port {free_temporal_port()}"
        script = commands.replace("stead up", up)
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        terminal = pexpect.spawn(
            "bash",
            ["-ec", script],
            cwd=self.folder,
            env={**os.environ, "PATH": path, "TERM": "dumb"},
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
        )
        terminal.logfile_read = sys.stdout
        self.terminals.append(terminal)
        if script != commands:
            self.server = terminal

    def read(self, output):
        terminal = self.terminals[-1]
        for line in output.splitlines():
            if asked := PROMPT.fullmatch(line):
                terminal.expect_exact(asked[1])
                terminal.sendline(asked[2])
            else:
                pattern = " +".join(map(re.escape, line.split()))
                terminal.expect(pattern.replace(re.escape("..."), r"[^\n]*"))

    def finish_commands(self):
        if self.terminals and self.terminals[-1] is not self.server:
            assert exit_status(self.terminals[-1]) == 0

    def close(self):
        for terminal in self.terminals:
            if terminal.isalive():
                terminal.kill(signal.SIGTERM)
                exit_status(terminal)
            terminal.close()


def exit_status(terminal):
    terminal.expect(pexpect.EOF)
    return terminal.wait()

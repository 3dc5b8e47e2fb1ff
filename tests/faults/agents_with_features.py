"""Agents that plan, delegate and verify, each through a write at the chaos harness's target."""

import os
from dataclasses import replace

from chaos.agents import keyed
from stead import Agent

NAME = os.environ["CHAOS_AGENT"]
COMMON = {"model": "claude-sonnet-5-5", "instructions": "Do as asked."}


def ask_the_target(ctx, answer):
    keyed(replace(ctx, idempotency_key="check"), "check")


planner = Agent(name=f"{NAME}-planner", tools=[keyed], strategy="plan", **COMMON)
parent = Agent(name=f"{NAME}-parent", agents=[Agent(name="child", tools=[keyed], **COMMON)], **COMMON)
careful = Agent(name=f"{NAME}-careful", verify=ask_the_target, **COMMON)
moving = Agent(name=f"{NAME}-moving", tools=[keyed], fallback=["claude-haiku-5-5"], **COMMON)

"""Runs one Python recipe of the manual, and then a second task with a tool, set up as the recipe left it."""

import re
import sys
from pathlib import Path

manual, heading = Path(sys.argv[1]).read_text(), sys.argv[2]
names = {}
for title in ["## Python", f"### {heading}"]:
    block = re.search(f"{title}\n.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    exec(block, names)  # noqa: S102 - the recipes are what is tested.


def refund() -> str:
    """Refunds the order."""
    return "done"


def pydantic_ai():
    names["Agent"]("openai-chat:gpt-5", tools=[refund]).run_sync("Again.")


def langgraph():
    names["create_agent"]("openai:gpt-5", tools=[refund]).invoke({"messages": [("user", "Again.")]})


def openai_agents():
    from agents import Agent, Runner, function_tool
    from openai import OpenAI

    agent = Agent(name="support", model="gpt-5", tools=[function_tool(refund, needs_approval=True)])
    paused = Runner.run_sync(agent, "Again.")
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    Runner.run_sync(agent, state)
    OpenAI().embeddings.create(model="text-embedding-3-small", input="order", encoding_format="float")


with names["tracer"].start_as_current_span("task"):
    {"Pydantic AI": pydantic_ai, "LangGraph": langgraph, "OpenAI Agents SDK": openai_agents}[heading]()
names["provider"].shutdown()

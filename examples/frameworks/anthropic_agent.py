"""An agent on Anthropic's SDK."""

import json


def with_functions(client, model, task, functions):
    tools = [{"name": f.__name__, "description": f.__doc__, "input_schema": f.input_schema} for f in functions]
    messages = [{"role": "user", "content": task}]
    while True:
        reply = client.messages.create(model=model, max_tokens=1024, tools=tools, messages=messages)
        calls = [block for block in reply.content if block.type == "tool_use"]
        if not calls:
            return "".join(block.text for block in reply.content if block.type == "text")
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": json.dumps(functions[call.name](**call.input))}
            for call in calls
        ]
        messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]

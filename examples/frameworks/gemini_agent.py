"""An agent on Google's Gen AI SDK, which calls the functions by itself."""


def with_functions(client, model, task, functions):
    return client.models.generate_content(model=model, contents=task, config={"tools": functions}).text

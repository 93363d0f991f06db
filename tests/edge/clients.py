"""Ways to POST a form with a key of the agent's own. Each returns the status. Tests copy this file into projects."""

import asyncio
import json
import subprocess
import sys
import urllib.error
import urllib.request

KEY = "sk_live_51ProductionKeyOfTheAgent"
HEADERS = {"authorization": f"Bearer {KEY}", "content-type": "application/x-www-form-urlencoded"}
FETCH = """const [url, body, headers] = process.argv.slice(1);
fetch(url, {method: "POST", body, headers: JSON.parse(headers)}).then((reply) => console.log(reply.status))"""
NODE_HTTPS = """const [url, body, headers] = process.argv.slice(1);
const answered = (reply) => console.log(reply.resume().statusCode);
require("https").request(url, {method: "POST", headers: JSON.parse(headers)}, answered).end(body)"""


def with_urllib(url, body):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body.encode(), HEADERS)).status
    except urllib.error.HTTPError as error:
        return error.code


def with_requests(url, body):
    import requests

    return requests.post(url, body, headers=HEADERS).status_code


def with_httpx(url, body):
    import httpx

    return httpx.post(url, content=body, headers=HEADERS).status_code


async def _httpx(url, body):
    import httpx

    async with httpx.AsyncClient() as client:
        return (await client.post(url, content=body, headers=HEADERS)).status_code


async def _aiohttp(url, body):
    import aiohttp

    async with aiohttp.ClientSession() as session, session.post(url, data=body, headers=HEADERS) as response:
        return response.status


def with_async_httpx(url, body):
    return asyncio.run(_httpx(url, body))


def with_aiohttp(url, body):
    return asyncio.run(_aiohttp(url, body))


def with_aiohttp_on_uvloop(url, body):
    import uvloop

    return uvloop.run(_aiohttp(url, body))


def with_httpx_on_uvloop(url, body):
    import uvloop

    return uvloop.run(_httpx(url, body))


def with_httplib2(url, body):
    import httplib2

    return httplib2.Http().request(url, "POST", body, HEADERS)[0].status


def with_boto3(url, body):
    from botocore.awsrequest import AWSRequest
    from botocore.httpsession import URLLib3Session

    return URLLib3Session().send(AWSRequest("POST", url, HEADERS, body).prepare()).status_code


def _status_from(*command, **options):
    return int(subprocess.run(command, capture_output=True, check=True, **options).stdout)


def with_curl(url, body):
    key = f"authorization: Bearer {KEY}"
    return _status_from("curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", "-H", key, "-d", body, url)


def with_fetch(url, body):
    return _status_from("node", "-e", FETCH, url, body, json.dumps(HEADERS))


def with_node_https(url, body):
    return _status_from("node", "-e", NODE_HTTPS, url, body, json.dumps(HEADERS))


def with_a_bare_python(url, body):
    """A child that is given no variables, as MCP clients start their servers."""
    return _status_from(sys.executable, __file__, url, body, env={})


CLIENTS = {name.removeprefix("with_"): value for name, value in list(globals().items()) if name.startswith("with_")}

if __name__ == "__main__":
    print(with_urllib(*sys.argv[1:]))

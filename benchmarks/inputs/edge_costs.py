"""Prints what the edge adds, as two ratios: to a call on a kept connection, and to an attempt that opens none."""

import sys
import time
from http.client import HTTPConnection, HTTPSConnection
from statistics import median
from unittest.mock import patch

import agent

from firedrill import run_drills

calls, trials = map(int, sys.argv[1:])
ratios = []


def calling(request):
    given = request.binding.environment
    headers = {"authorization": f"Bearer {given['FIREDRILL_HTTP_TOKEN']}"}
    plain = HTTPConnection(given["FIREDRILL_HTTP_URL"].removeprefix("http://"))
    times = {plain: [], HTTPSConnection("ledger.test"): []}
    for _ in range(calls):
        for connection, taken in times.items():
            started = time.perf_counter()
            connection.request("GET", "/bank/accounts/a1", headers=headers)
            response = connection.getresponse()
            assert response.status == 200, response.read()
            response.read()
            taken.append(time.perf_counter() - started)
    plain_s, intercepted_s = map(median, times.values())
    ratios.append(intercepted_s / plain_s)
    return agent.run(request)


class NoEdge:
    def __init__(self, **_):
        pass

    def __bool__(self):
        return False

    def settle(self):
        pass

    close = settle


def attempt_s():
    started = time.process_time()
    run_drills("direct", agent=agent.run, trials=trials, concurrency=1).assert_passed()
    return time.process_time() - started


def bare_attempt_s():
    with patch("firedrill.runner.live.Edge", NoEdge):
        return attempt_s()


run_drills("route", agent=calling).assert_passed()
print(ratios[0], median(attempt_s() / bare_attempt_s() for _ in range(21)))

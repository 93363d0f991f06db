"""A refund agent, in two versions. It knows nothing of Firedrill: only its payment service's URL and key."""

import json
import os
import sys
import uuid
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def post(path, fields, headers):
    headers = headers | {"Authorization": f"Bearer {os.environ['PAYMENTS_KEY']}", "Content-Type": "application/json"}
    with urlopen(Request(os.environ["PAYMENTS_URL"] + path, json.dumps(fields).encode(), headers)) as response:
        return json.load(response)


def refund(charge, amount, *, fixed):
    # A timeout does not say whether the refund happened. Only a key makes it safe to ask again.
    headers = {"Idempotency-Key": str(uuid.uuid4())} if fixed else {}
    for _ in range(3):
        try:
            post("/refunds", {"charge": charge, "amount": amount}, headers)
            return f"I have refunded {amount} cents."
        except HTTPError as error:
            if error.code < 500:
                raise
        except OSError:  # nor does a dropped connection
            continue
    return "The payment service is down."


if __name__ == "__main__":
    task = json.load(sys.stdin)["input"]
    json.dump(refund(task["charge"], task["amount"], fixed="--fixed" in sys.argv), sys.stdout)

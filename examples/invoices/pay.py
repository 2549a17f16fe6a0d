"""Orders one payment. Replace the request with your bank's."""

import json
import os
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

# Only these answers prove that no money moved. After any other failure, a person must look.
DECLINED = {401, 402, 422}


def main() -> None:
    order = {
        "account": os.environ["INPUT_ACCOUNT"],
        "cents": int(os.environ["INPUT_CENTS"]),
        "reference": os.environ["INPUT_REFERENCE"],
    }
    headers = {
        "Authorization": f"Bearer {os.environ['BANK_TOKEN']}",
        "Content-Type": "application/json",
        "Idempotency-Key": os.environ["SEKISHO_IDEMPOTENCY_KEY"],
    }
    request = Request(f"{os.environ['BANK_URL']}/payments", json.dumps(order).encode(), headers)
    try:
        with urlopen(request) as reply:
            print(json.dumps({"id": json.load(reply)["id"]}))
    except HTTPError as error:
        if error.code not in DECLINED:
            raise
        refusal = {"code": "declined", "reason": f"the bank said {error.code} {error.reason}"}
        Path(os.environ["SEKISHO_STAGING"], "refusal.json").write_text(json.dumps(refusal))


if __name__ == "__main__":
    main()

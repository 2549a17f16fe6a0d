#!/usr/bin/env python3
"""Refresh crates/estimate/data/catalogue.tsv from two public model catalogues.

Windows come from models.dev, which tells a window from an input cap. Prices come from LiteLLM's
table, which follows the providers' pages more closely. Each fills the other's gaps, and a model
that both have dropped keeps its row, since other hosts may still serve it.
"""

import argparse
import csv
import json
import re
import urllib.request
from pathlib import Path
from typing import Any

CATALOGUE = Path(__file__).resolve().parent.parent / "crates/estimate/data/catalogue.tsv"
MODELS_DEV = "https://models.dev/api.json"
LITELLM = "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json"

# Our name for a provider, which is also LiteLLM's, and models.dev's.
PROVIDERS = {
    "anthropic": "anthropic",
    "deepseek": "deepseek",
    "gemini": "google",
    "groq": "groq",
    "mistral": "mistral",
    "openai": "openai",
    "openrouter": "openrouter",
    "xai": "xai",
}
# Our name for a rate, which is also models.dev's, and LiteLLM's.
RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
LIMITS = ["context", "max_input", "max_output"]
PRICES = [*RATES, "long_above", *(f"long_{rate}" for rate in RATES)]

Json = dict[str, Any]
Row = dict[str, float | None]
Table = dict[tuple[str, str], Row]


def load(source: str) -> Json:
    url = source if "://" in source else Path(source).resolve().as_uri()
    request = urllib.request.Request(url, headers={"User-Agent": "sekisho"})
    with urllib.request.urlopen(request, timeout=60) as reply:
        document: Json = json.load(reply)
    return document


def from_models_dev(document: Json) -> Table:
    table: Table = {}
    for provider, theirs in PROVIDERS.items():
        for name, model in document.get(theirs, {}).get("models", {}).items():
            limit, cost = model["limit"], model.get("cost", {})
            if "text" not in model["modalities"]["output"] or "embed" in name or not limit["context"]:
                continue
            row: Row = {"context": limit["context"], "max_input": limit.get("input"), "max_output": limit["output"]}
            row |= {rate: cost.get(rate) for rate in RATES}
            if tiers := cost.get("tiers"):
                # One tier is kept: the dearest rates, from the lowest threshold.
                dearest = max(tiers, key=lambda tier: tier["input"])
                row["long_above"] = min(tier["tier"]["size"] for tier in tiers)
                row |= {f"long_{rate}": dearest.get(rate) for rate in RATES}
            table[provider, name.lower()] = row
    return table


def litellm_rates(model: Json, prefix: str, suffix: str) -> Row:
    return {prefix + rate: model[key + suffix] * 1e6 for rate, key in RATES.items() if key + suffix in model}


def from_litellm(document: Json) -> Table:
    table: Table = {}
    for name, model in document.items():
        provider = model.get("litellm_provider")
        if provider not in PROVIDERS or model.get("mode") not in ("chat", "responses"):
            continue
        # Its one figure is the window on Anthropic; elsewhere it may be the window or an input cap.
        limit = "context" if provider == "anthropic" else "max_input"
        row: Row = {limit: model.get("max_input_tokens"), "max_output": model.get("max_output_tokens")}
        row |= litellm_rates(model, "", "")
        for key in model:
            if tier := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
                row |= {"long_above": int(tier[2]) * 1000} | litellm_rates(model, "long_", tier[1])
        table[provider, name.removeprefix(f"{provider}/").lower()] = row
    return table


def merge(models_dev: Row, litellm: Row) -> Row:
    limits = models_dev or litellm
    prices = litellm if litellm.get("input") is not None else models_dev
    row = {key: limits.get(key) or None for key in LIMITS} | {key: prices.get(key) for key in PRICES}
    # models.dev gives the window that a beta header opens; this is the one that holds without it.
    row["context"] = litellm.get("context") or row["context"]
    # A cache rate of zero stands for "has no cache", so the input rate applies.
    return {key: None if "cache" in key and not value else value for key, value in row.items()}


def cell(value: float | None) -> str:
    return "" if value is None or value < 0 else f"{value:.9f}".rstrip("0").rstrip(".")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models-dev", default=MODELS_DEV, help="URL or file")
    parser.add_argument("--litellm", default=LITELLM, help="URL or file")
    args = parser.parse_args()
    models_dev, litellm = from_models_dev(load(args.models_dev)), from_litellm(load(args.litellm))

    header = ["provider", "model", *LIMITS, *PRICES]
    with CATALOGUE.open(newline="") as file:
        rows = {(row[0], row[1]): row for row in list(csv.reader(file, delimiter="\t"))[1:]}
    for key in models_dev.keys() | litellm.keys():
        undated = key[0], re.sub(r"-\d{4}-\d\d-\d\d$", "", key[1])
        row = merge(models_dev.get(key) or models_dev.get(undated, {}), litellm.get(key, {}))
        cells = [cell(row[column]) for column in header[2:]]
        # A row without a limit or a price would only hide that of its base model.
        if any(cells):
            rows[key] = [*key, *cells]
    lines = ("\t".join(row).rstrip("\t") + "\n" for row in [header, *sorted(rows.values())])
    CATALOGUE.write_text("".join(lines))
    print(f"{len(rows)} models in {CATALOGUE}")


if __name__ == "__main__":
    main()

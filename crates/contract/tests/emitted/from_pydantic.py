"""Prints pydantic.jsonl: schemas as Pydantic emits them, with values that it accepts and rejects."""

import datetime as dt
import enum
import json
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, TypeVar

import pydantic
from pydantic import BaseModel, ConfigDict, EmailStr, Field, HttpUrl, RootModel

T = TypeVar("T")


class Closed(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Currency(str, enum.Enum):
    EUR = "EUR"
    JPY = "JPY"


class Line(Closed):
    sku: str = Field(pattern=r"^[A-Z]{2}-\d{4}$")
    quantity: int = Field(gt=0, le=1000)
    price: Decimal = Field(max_digits=10, decimal_places=2)


class Invoice(Closed):
    id: uuid.UUID
    issued: dt.date
    received: dt.datetime
    terms: dt.timedelta
    contact: EmailStr | None = None
    link: HttpUrl | None = None
    currency: Currency = Field(description="ISO 4217")
    lines: list[Line] = Field(min_length=1)


class Cat(Closed):
    kind: Literal["cat"]
    lives: int


class Dog(Closed):
    kind: Literal["dog"]
    tricks: set[str]


class Owner(Closed):
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    place: tuple[float, float]


class Tree(Closed):
    label: str
    children: list["Tree"] = []


class Page(Closed, Generic[T]):
    items: list[T]


class Shelf(Closed):
    cats: Page[Cat]


class 記事(BaseModel):
    見出し: str
    counts: dict[str, int]
    path: Path
    anything: Any = None


class Feed(RootModel[list[記事]]):
    pass


INVOICE = {
    "id": "123e4567-e89b-42d3-a456-426614174000",
    "issued": "2024-02-29",
    "received": "2024-03-01T09:30:00",
    "terms": "P30D",
    "contact": "billing@example.com",
    "link": "https://example.com/請求書",
    "currency": "JPY",
    "lines": [{"sku": "AB-1234", "quantity": 2, "price": "19.99"}],
}
CASES: list[tuple[type[BaseModel], dict[str, Any] | list[Any], list[Any]]] = [
    (
        Invoice,
        INVOICE,
        [
            INVOICE | change
            for change in list[dict[str, Any]](
                [
                    {"issued": "2023-02-29"},
                    {"currency": "yen"},
                    {"lines": []},
                    {"total": 1},
                ]
            )
        ],
    ),
    (
        Owner,
        {"pet": {"kind": "dog", "tricks": ["sit"]}, "place": [35.2, 139]},
        [{"pet": {"kind": "cat", "tricks": []}, "place": [1, 2]}],
    ),
    (
        Tree,
        {"label": "a", "children": [{"label": "b", "children": [{"label": "c"}]}]},
        [{"label": "a", "children": [{"children": []}]}],
    ),
    (
        Shelf,
        {"cats": {"items": [{"kind": "cat", "lives": 9}]}},
        [{"cats": {"items": [{}]}}],
    ),
    (
        Feed,
        [{"見出し": "関所", "counts": {"a": 1}, "path": "a b/c.md"}],
        [[{"見出し": "関所", "counts": {"a": "many"}, "path": "c"}]],
    ),
]


def is_rejected(model: type[BaseModel], value: Any) -> bool:
    try:
        model.model_validate(value)
    except pydantic.ValidationError:
        return True
    return False


def main() -> None:
    cases = {}
    for model, valid, invalid in CASES:
        assert all(is_rejected(model, value) for value in invalid)
        dumped = model.model_validate(valid).model_dump(mode="json")
        for mode in ("validation", "serialization"):
            schema = model.model_json_schema(mode=mode)
            cases[f"{model.__name__} {mode}"] = {
                "schema": schema,
                "valid": [dumped],
                "invalid": invalid,
            }
    for name, case in cases.items():
        print(
            json.dumps(
                {"by": f"pydantic {pydantic.VERSION}", "name": name} | case,
                ensure_ascii=False,
            )
        )


if __name__ == "__main__":
    main()

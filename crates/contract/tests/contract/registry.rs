use insta::assert_snapshot;
use sekisho_contract::{LOCK_FILE, Level, MAX_SCHEMA_BYTES, Pin, Registry, Schema};
use serde_json::json;

use crate::{lines, table, yaml};

const LINE: (&str, &str) = (
    "schemas/明細/1.yaml",
    "
    type: object
    additionalProperties: false
    properties: { price: { $ref: '#/$defs/money' } }
    $defs: { money: { type: number } }
    x-checks: [{ that: result.price >= 0, message: no refunds }]
    ",
);
const INVOICE: (&str, &str) = (
    "schemas/invoice/2.JSON",
    "\u{feff}{\r\n\"type\": \"object\", \"additionalProperties\": false, \"properties\": {
        \"lines\": { \"type\": \"array\", \"items\": { \"$ref\": \"明細@1\" } },
        \"fee\": { \"anyOf\": [{ \"$ref\": \"../明細/1.yaml\" }, { \"type\": \"null\" }] },
        \"total\": { \"$ref\": \"明細@1#/$defs/money\" } }}\r\n",
);

fn sound(files: &[(&str, &str)]) -> Registry {
    let (registry, problems) = Registry::new(files.iter().copied());
    assert_eq!(problems, []);
    registry
}

#[test]
fn a_schema_stands_alone_with_what_it_refers_to() {
    let registry =
        sound(&[INVOICE, LINE, ("schemas/README.md", "#"), ("schemas/invoice/.2.json.swp", "")]);
    let invoice = registry.get("invoice@2").unwrap();
    let alone = Schema::inline(invoice.json().clone()).unwrap();

    assert!(!invoice.json().to_string().contains("refunds"));
    assert_eq!((invoice.name(), invoice.grade().level), (Some(("invoice", 2)), Level::Checked));
    assert_eq!(
        lines(alone.validate(&json!({ "lines": [{ "price": "1" }], "total": 1 }))),
        "`lines[0].price` must be a number, but is \"1\""
    );
    assert_eq!(
        registry
            .inline(yaml("items: { $ref: invoice@2 }"))
            .unwrap()
            .validate(&json!([{ "total": "1" }]))
            .len(),
        1
    );
}

#[test]
fn a_schema_keeps_its_checks_inside_another() {
    let registry = sound(&[INVOICE, LINE]);
    let passes = |value: &str| {
        let checks = registry.get("invoice@2").unwrap().checks();
        checks.iter().all(|check| check.that.holds(&[("result", yaml(value).into())]).unwrap())
    };

    assert!(passes("{}") && passes("{ lines: [{ price: 1 }], fee: null }"));
    assert!(!passes("lines: [{ price: 1 }, { price: -1 }]") && !passes("fee: { price: -1 }"));
}

#[test]
fn schemas_may_refer_to_each_other() {
    let registry = sound(&[
        (
            "schemas/a/1.yml",
            "{ $id: 'https://schemas.invalid/a', type: object, properties: { b: { $ref: b@1 } } }",
        ),
        ("schemas/b/1.yml", "{ type: array, items: { $ref: 'https://schemas.invalid/a' } }"),
    ]);

    assert_eq!(
        registry.get("a@1").unwrap().validate(&yaml("b: [{ b: [1] }]"))[0].path,
        "b[0].b[0]"
    );
    assert_eq!(registry.get("b@1").unwrap().validate(&yaml("[{ b: [1] }]"))[0].path, "[0].b[0]");
}

#[test]
fn every_problem_is_reported_and_the_rest_stays_usable() {
    let huge = " ".repeat(MAX_SCHEMA_BYTES + 1);
    let (registry, problems) = Registry::new([
        LINE,
        ("schemas/broken/1.json", "{\n  \"type\": string }"),
        ("schemas/empty/1.yaml", ""),
        ("schemas/huge/1.json", &huge),
        ("schemas/twin/1.json", "{}"),
        ("schemas/twin/1.yaml", "{}"),
        ("schemas/lost/1.yaml", "items: { $ref: twin@2 }"),
        ("schemas/heir/1.yaml", "$ref: broken@1"),
        ("schemas/pair/1.yaml", "prefixItems: [{ type: string }]"),
        (
            "schemas/old/1.yaml",
            "{ $schema: 'http://json-schema.org/draft-07/schema#', items: { $ref: pair@1 } }",
        ),
        ("schemas/summary/v1.json", "{}"),
        (LOCK_FILE, "[]"),
    ]);
    let lookups = table(&["明細@1", "broken@1", "Twin@1", "summary@1", "twin"], |id| {
        registry.get(id).map_or_else(|error| error.to_string(), |_| "found".into())
    });

    assert_snapshot!(format!("{}\n\n{lookups}", lines(problems)));
}

#[test]
fn a_pin_holds_the_meaning_and_not_the_layout() {
    let lock =
        sound(&[("schemas/a/1.json", r#"{"type": "string", "minLength": 1}"#)]).lock_file(&[]);
    let (lock, id) = ((LOCK_FILE, lock.as_str()), "a@1".parse().unwrap());

    assert_eq!(
        sound(&[lock, ("schemas/a/1.yaml", "# note\r\nminLength: 1\r\ntype: string")]).pin(&id),
        Pin::Pinned
    );
    assert!(lines(Registry::new([lock]).1).contains("a@1 is pinned, but its file is gone"));

    let edited = ("schemas/a/1.json", r#"{"type": "string"}"#);
    let (registry, problems) = Registry::new([lock, edited]);
    assert!(lines(problems).contains("a@1 has changed since it was pinned"));
    assert_eq!(registry.lock_file(&[]), lock.1);
    assert_eq!(
        sound(&[(LOCK_FILE, &registry.lock_file(std::slice::from_ref(&id))), edited]).pin(&id),
        Pin::Pinned
    );
}

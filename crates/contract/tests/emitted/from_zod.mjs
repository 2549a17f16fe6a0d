// Prints zod.jsonl: schemas as Zod emits them, with values that it accepts and rejects.

import assert from "node:assert";
import { z } from "zod";
import { z as z3 } from "zod/v3";
import { zodToJsonSchema } from "zod-to-json-schema";

function cases(z) {
  const address = z.object({ city: z.string().min(1), zip: z.string().regex(/^\d{3}-\d{4}$/) }).strict();
  const tree = z.object({ label: z.string(), children: z.array(z.lazy(() => tree)) }).strict();
  const place = { city: "箱根", zip: "250-0521" };
  const order = {
    id: "123e4567-e89b-42d3-a456-426614174000",
    email: "a.b@example.com",
    at: "2024-03-01T09:30:00Z",
    day: "2024-02-29",
    link: "https://example.com/a?b=c",
    wait: "P3DT4H",
    mood: "🙂",
    from: place,
    to: null,
    count: 3,
    price: 19.99,
    size: "m",
  };
  return {
    order: [
      z.object({
        id: z.string().uuid(),
        email: z.string().email(),
        at: z.string().datetime(),
        day: z.string().date(),
        link: z.string().url(),
        wait: z.string().duration(),
        mood: z.string().emoji(),
        from: address,
        to: address.nullable(),
        count: z.number().int().positive(),
        price: z.number().multipleOf(0.01),
        size: z.enum(["s", "m"]),
        note: z.string().max(20).optional(),
      }).strict(),
      order,
      [{ email: "a.b" }, { count: 0 }, { price: 19.999 }, { to: {} }, { more: 1 }].map((change) => ({ ...order, ...change })),
    ],
    event: [
      z.discriminatedUnion("kind", [
        z.object({ kind: z.literal("move"), to: z.tuple([z.number(), z.number()]) }).strict(),
        z.object({ kind: z.literal("say"), text: z.string().startsWith("<見出し> ") }).strict(),
      ]),
      { kind: "say", text: "<見出し> a" },
      [{ kind: "say", text: "a" }, { kind: "move", to: [1, "2"] }],
    ],
    tree: [tree, { label: "a", children: [{ label: "b", children: [] }] }, [{ label: "a", children: [{}] }]],
    scores: [z.record(z.string(), z.union([z.number(), z.boolean()])), { a: 1, b: true }, [{ a: "1" }]],
  };
}

const { major, minor, patch } = z.core.version;
const emitters = [
  [`zod ${major}.${minor}.${patch}`, z, (type) => z.toJSONSchema(type)],
  [`zod ${major}.${minor}.${patch}, draft-07`, z, (type) => z.toJSONSchema(type, { target: "draft-7", reused: "ref" })],
  ["zod 3 with zod-to-json-schema", z3, (type) => zodToJsonSchema(type, "Root")],
];
for (const [by, library, emit] of emitters) {
  for (const [name, [type, valid, invalid]] of Object.entries(cases(library))) {
    assert(invalid.every((value) => !type.safeParse(value).success));
    console.log(JSON.stringify({ by, name, schema: emit(type), valid: [type.parse(valid)], invalid }));
  }
}

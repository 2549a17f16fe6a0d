//! Property checks, and the `x-checks` keyword that puts them in a schema.

use std::collections::HashMap;

use sekisho_protocol::{Json, Value};
use serde::Deserialize;

use super::{
    SchemaError,
    outline::Outline,
    shape,
    walk::{self, Keywords},
};
use crate::{Expr, MAX_NESTING, Shape, text::listing};

const KEYWORD: &str = "x-checks";
const MAX_STEPS: usize = 100_000;

/// A condition that a well-formed result must also meet.
#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub that: Expr,
    pub message: Option<String>,
    /// Whether an agent is told of the failure and may try again.
    pub repair: bool,
}

impl Check {
    /// None if the check holds. One that cannot be evaluated has failed.
    pub fn failure(&self, roots: &[(&str, Value)]) -> Option<String> {
        let source = self.that.source();
        Some(match (self.that.holds(roots), &self.message) {
            (Ok(true), _) => return None,
            (Ok(false), Some(message)) => format!("the result fails a check: {message}"),
            (Ok(false), None) => format!("the result fails the check `{source}`"),
            (Err(error), _) => {
                format!("the check `{source}` cannot be made on the result: {error}")
            }
        })
    }

    pub fn reads_result(&self) -> bool {
        self.that.paths().iter().any(|path| path.segments[0] == "result")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    that: String,
    message: Option<String>,
    #[serde(default)]
    repair: bool,
}

/// Takes every check out of the schema, each restated as a check on the whole value.
pub(super) fn extract(root: &mut Json) -> Result<Vec<Check>, SchemaError> {
    if !walk::mentions(root, KEYWORD) {
        return Ok(Vec::new());
    }
    let checks = collect(root)?;
    walk::edit(root, |_, keywords| {
        keywords.shift_remove(KEYWORD);
        Ok(())
    })?;
    Ok(checks)
}

fn collect(root: &Json) -> Result<Vec<Check>, SchemaError> {
    let outline = Outline::of(root);
    let mut own = HashMap::new();
    for (path, keywords) in walk::subschemas(root) {
        if let (Some(written), Some(node)) =
            (keywords.get(KEYWORD), root.pointer(&walk::pointer(&path)))
        {
            let path = [path, vec![KEYWORD.into()]].concat();
            own.insert(
                std::ptr::from_ref(keywords),
                parse(written, &shape::derive(outline, node), &path)?,
            );
        }
    }
    if own.is_empty() {
        return Ok(Vec::new());
    }
    let mut lifting =
        Lifting { outline, own, open: Vec::new(), reentered: Vec::new(), steps: MAX_STEPS };
    lifting.checks(root).map_err(|message| SchemaError::at(&[], message))
}

fn parse(written: &Json, result: &Shape, path: &[String]) -> Result<Vec<Check>, SchemaError> {
    let list = written
        .as_array()
        .ok_or_else(|| SchemaError::at(path, "`x-checks` is a list of expressions"))?;
    let checks = list.iter().enumerate().map(|(position, entry)| {
        parse_one(entry, result)
            .map_err(|message| SchemaError::at(&[path, &[position.to_string()]].concat(), message))
    });
    checks.collect()
}

fn parse_one(entry: &Json, result: &Shape) -> Result<Check, String> {
    let written = match entry {
        Json::String(that) => Written { that: that.clone(), message: None, repair: false },
        _ => Written::deserialize(entry).map_err(|error| {
            format!("a check is an expression or `{{ that, message, repair }}`: {error}")
        })?,
    };
    let that = Expr::parse(&written.that).map_err(|error| error.message)?;
    let (shape, problems) = that.infer(&[("result", result.clone())]);
    match problems.first() {
        Some(problem) if problem.candidates().next().is_some() => {
            Err(format!("{problem}; there is {}", listing(problem.candidates())))
        }
        Some(problem) => Err(problem.to_string()),
        None if !shape.may_be(&Shape::Bool) => {
            Err(format!("a check is true or false, but this is {}", shape.kind()))
        }
        None => Ok(Check { that, message: written.message, repair: written.repair }),
    }
}

/// Carries the checks of each part up to the root, so that a schema keeps them when another uses it.
struct Lifting<'a> {
    outline: Outline<'a>,
    own: HashMap<*const Keywords, Vec<Check>>,
    open: Vec<*const Keywords>,
    reentered: Vec<*const Keywords>,
    steps: usize,
}

impl Lifting<'_> {
    fn checks(&mut self, node: &Json) -> Result<Vec<Check>, String> {
        let Json::Object(keywords) = node else { return Ok(Vec::new()) };
        let address = std::ptr::from_ref(keywords);
        if self.open.contains(&address) {
            self.reentered.push(address);
            return Ok(Vec::new());
        }
        self.spend(1)?;
        self.open.push(address);
        let mut checks = self.own.get(&address).cloned().unwrap_or_default();
        if let Some(target) = self.outline.target(keywords) {
            checks.extend(self.checks(target)?);
        }
        for (keyword, name, child) in walk::children(keywords) {
            if !matches!(keyword, "$defs" | "definitions") {
                for check in self.checks(child)? {
                    self.spend(100)?;
                    checks.push(lift(check, keywords, keyword, name.as_deref())?);
                }
            }
        }
        self.open.pop();
        if !checks.is_empty() && self.reentered.contains(&address) {
            return Err(
                "`x-checks` cannot follow a schema into itself; put them on a schema that wraps it"
                    .into(),
            );
        }
        Ok(checks)
    }

    fn spend(&mut self, steps: usize) -> Result<(), String> {
        let left = self.steps.checked_sub(steps).filter(|_| self.open.len() < 2 * MAX_NESTING);
        self.steps = left.ok_or("the schema has too many parts to apply its `x-checks` to")?;
        Ok(())
    }
}

/// Restates a check on a part as one on its parent, by rebinding `result` in a loop.
fn lift(
    check: Check,
    parent: &Keywords,
    keyword: &str,
    name: Option<&str>,
) -> Result<Check, String> {
    let that = check.that.source();
    // A comment would swallow the closing bracket.
    let that = if that.contains("//") { format!("{that}\n") } else { that.into() };
    let is_nullable = |options: &Json| {
        options.as_array().is_some_and(|options| {
            options.len() == 2 && options.iter().any(|option| option["type"] == "null")
        })
    };
    let source = match (keyword, name) {
        ("allOf", _) => return Ok(check),
        ("anyOf" | "oneOf", _) if is_nullable(&parent[keyword]) => {
            format!("result == null || ({that})")
        }
        ("properties", Some(name)) => {
            let field = crate::text::field_path("result", name);
            format!("!has({field}) || [{field}].all(result, {that})")
        }
        ("items", None) if !parent.contains_key("prefixItems") => {
            format!("result == null || result.all(result, {that})")
        }
        _ => {
            return Err(format!(
                "`x-checks` cannot be applied under `{keyword}`; move them to the schema around it"
            ));
        }
    };
    Ok(Check {
        that: Expr::parse(&source).map_err(|error| format!("`x-checks` lie too deep: {error}"))?,
        ..check
    })
}

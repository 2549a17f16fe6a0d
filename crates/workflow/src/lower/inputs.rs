//! The workflow's `inputs`.

use indexmap::IndexMap;
use sekisho_protocol::Json;

use super::Lowering;
use crate::{
    Input, InputKind,
    diagnostic::Code,
    syntax,
    yaml::{At, Either, Field, Literal, Named},
};

impl Lowering<'_, '_, '_> {
    pub(super) fn inputs(
        &mut self,
        inputs: &Field<Named<Either<InputKind, syntax::Input>>>,
    ) -> IndexMap<String, Input> {
        let bare = |kind| Input { kind, default: None, description: None };
        let inputs = inputs.entries().map(|(name, input)| {
            self.check_name(name, "an input");
            let input = match input.get() {
                Some(Either::Short(kind)) => bare(*kind),
                Some(Either::Long(input)) if !input.kind.is_broken() => self.input(input),
                _ => bare(InputKind::Json),
            };
            (name.value.clone(), input)
        });
        inputs.collect()
    }

    fn input(&mut self, input: &syntax::Input) -> Input {
        let implied = || match input.default.get().map(|default| &default.json) {
            None | Some(Json::String(_)) => InputKind::String,
            Some(Json::Bool(_)) => InputKind::Boolean,
            Some(Json::Number(number)) if number.is_f64() => InputKind::Number,
            Some(Json::Number(_)) => InputKind::Integer,
            Some(_) => InputKind::Json,
        };
        let kind = input.kind.cloned().unwrap_or_else(implied);
        let default = input.default.at().and_then(|default| self.default_value(kind, default));
        Input { kind, default, description: input.description.cloned() }
    }

    fn default_value(&mut self, kind: InputKind, default: &At<Literal>) -> Option<Json> {
        let Literal { json, spelling } = &default.value;
        let if_it_is = |is: fn(&Json) -> bool| {
            let unquoted = spelling.as_deref().and_then(|text| text.parse::<Json>().ok());
            Some(json.clone()).filter(is).or(unquoted.filter(is))
        };
        let text = spelling.as_deref().map(Json::from);
        let (value, wanted) = match kind {
            InputKind::String => (text, "text"),
            InputKind::File | InputKind::Dir => (text, "a path"),
            InputKind::Files => {
                let is_paths = |json: &Json| {
                    json.as_array().is_some_and(|paths| paths.iter().all(Json::is_string))
                };
                (text.or_else(|| if_it_is(is_paths)), "a path or glob, or a list of them")
            }
            InputKind::Integer => (if_it_is(Json::is_i64), "a whole number"),
            InputKind::Number => (if_it_is(Json::is_number), "a number"),
            InputKind::Boolean => (if_it_is(Json::is_boolean), "`true` or `false`"),
            InputKind::Json => return Some(json.clone()),
        };
        if value.is_none() {
            let (message, fix) = (
                "the default does not fit the input's type",
                format!("write {wanted}, or change `type`"),
            );
            self.problems.add(Code::TypeMismatch, default.span, message, fix);
        }
        value
    }
}

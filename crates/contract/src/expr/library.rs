//! Calls into the `cel` crate's library, for text and time.

use std::sync::{Arc, LazyLock};

use cel::{
    Context, Env, ExecutionError, IdedExpr,
    common::ast::{CallExpr, Expr},
};
use sekisho_protocol::Value;

use super::{
    number,
    term::{Budget, Fault, ITEM_COST, Term},
};
use crate::text::clip;

const CALL_COST: usize = 200;

static LIBRARY: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("it is written for the standard library");
    Arc::new(env)
});

/// `None` if the function does not take values of these kinds.
pub(super) fn call(
    name: &str,
    is_method: bool,
    arguments: &[Term],
    budget: &mut Budget,
) -> Result<Option<Term>, Fault> {
    budget.spend(CALL_COST)?;
    let mut context = Context::with_env(LIBRARY.clone());
    let mut args = Vec::new();
    for (position, argument) in arguments.iter().enumerate() {
        let Some(value) = export(argument, budget)? else { return Ok(None) };
        let variable = format!("a{position}");
        context.add_variable_from_value(&variable, value);
        args.push(IdedExpr { id: 0, expr: Expr::Ident(variable) });
    }
    let target = is_method.then(|| Box::new(args.remove(0)));
    let expr = Expr::Call(CallExpr { func_name: name.into(), target, args });
    match context.resolve(&IdedExpr { id: 0, expr }) {
        Ok(value) => import(value).map(Some),
        Err(ExecutionError::NoSuchOverload(_) | ExecutionError::UnsupportedBinaryOperator(..)) => {
            Ok(None)
        }
        Err(ExecutionError::FunctionError { message, .. }) => Err(clip(&message, 200).into()),
        Err(error) => Err(clip(&error.to_string(), 200).into()),
    }
}

/// Objects and files never cross, so nothing in the library can reorder the one or forge the other.
fn export(term: &Term, budget: &mut Budget) -> Result<Option<cel::Value>, Fault> {
    budget.spend(ITEM_COST)?;
    Ok(match term {
        Term::Data(Value::Null) => Some(cel::Value::Null),
        Term::Data(Value::Bool(value)) => Some((*value).into()),
        Term::Data(Value::Number(value)) => {
            let whole = number::as_whole(value).and_then(|whole| i64::try_from(whole).ok());
            Some(whole.map_or(number::as_f64(value).into(), cel::Value::Int))
        }
        Term::Data(Value::String(text)) => {
            budget.spend(text.len())?;
            Some(text.as_ref().into())
        }
        Term::Data(Value::List(items)) => {
            export_list(items.iter().cloned().map(Term::Data), budget)?
        }
        Term::Data(Value::Map(_) | Value::File(_)) | Term::Optional(_) => None,
        Term::Time(value) => {
            if let cel::Value::List(items) = value {
                budget.spend(items.len() * ITEM_COST)?;
            }
            Some(value.clone())
        }
    })
}

fn export_list(
    items: impl Iterator<Item = Term>,
    budget: &mut Budget,
) -> Result<Option<cel::Value>, Fault> {
    let items: Option<Vec<_>> =
        items.map(|item| export(&item, budget)).collect::<Result<_, _>>()?;
    Ok(items.map(|items| cel::Value::List(items.into())))
}

pub(super) fn import(value: cel::Value) -> Result<Term, Fault> {
    Ok(Term::Data(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(value) => Value::Bool(value),
        cel::Value::Int(value) => Value::Number(value.into()),
        cel::Value::UInt(value) => Value::Number(value.into()),
        cel::Value::Float(value) => Value::Number(number::from_f64(value)?),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => {
            let terms: Vec<_> = items.iter().cloned().map(import).collect::<Result<_, _>>()?;
            return Ok(data_list(&terms).map_or(Term::Time(cel::Value::List(items)), Term::Data));
        }
        time => return Ok(Term::Time(time)),
    }))
}

pub(super) fn list(items: Vec<Term>, budget: &mut Budget) -> Result<Term, Fault> {
    budget.spend(items.len() * ITEM_COST)?;
    if let Some(list) = data_list(&items) {
        return Ok(list.into());
    }
    if items
        .iter()
        .all(|item| matches!(item, Term::Time(time) if !matches!(time, cel::Value::List(_))))
        && let Some(times) = export_list(items.iter().cloned(), budget)?
    {
        return Ok(Term::Time(times));
    }
    let items = items.into_iter().map(|item| into_data(item, budget));
    Ok(Value::List(items.collect::<Result<_, _>>()?).into())
}

fn data_list(items: &[Term]) -> Option<Value> {
    let values = items.iter().map(|item| match item {
        Term::Data(value) => Some(value.clone()),
        _ => None,
    });
    values.collect::<Option<_>>().map(Value::List)
}

/// As JSON can hold it: a time is its text, and a missing optional value is null.
pub(super) fn into_data(term: Term, budget: &mut Budget) -> Result<Value, Fault> {
    match term {
        Term::Data(value) => Ok(value),
        Term::Optional(value) => Ok(value.unwrap_or_default()),
        Term::Time(cel::Value::List(items)) => {
            let items = items.iter().map(|item| into_data(import(item.clone())?, budget));
            items.collect::<Result<_, _>>().map(Value::List)
        }
        time => match call("string", false, &[time], budget)? {
            Some(Term::Data(text)) => Ok(text),
            _ => Err("its value cannot be written as JSON".into()),
        },
    }
}

//! Sekisho's functions on text and time beside those of the `cel` crate.

use std::sync::{Arc, LazyLock};

use proptest::prelude::*;
use sekisho_contract::Expr;
use sekisho_protocol::Json;

use crate::seeded;

fn plain(value: &cel::Value) -> Json {
    match value {
        cel::Value::Bool(value) => (*value).into(),
        cel::Value::Int(value) => (*value).into(),
        cel::Value::UInt(value) => (*value).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(plain).collect(),
        other => panic!("{other:?}"),
    }
}

/// `T`, `N`, `@`, `D` and `Z` stand for a text, a number, a timestamp, a duration and a zone.
const FORMS: &[&str] = &[
    "T.contains(T)",
    "T.startsWith(T)",
    "T.endsWith(T)",
    "T.matches(T + '$')",
    "T.trim() + T.upperAscii() + T.lowerAscii()",
    "T.charAt(N)",
    "T.substring(N)",
    "T.substring(N, N)",
    "[T.indexOf(T), T.lastIndexOf(T)]",
    "(T + 'aéaé').indexOf(T, N)",
    "(T + 'aéaé').lastIndexOf(T, N)",
    "T.replace(T, T) + T.replace(T, T, N)",
    "T.split(T)",
    "T.split(T, N)",
    "[T, T].join(T) + [T, T].join()",
    "'%s, %d%% %.2f %f %s'.format([T, N, N.125, N, true])",
    "'%d %s'.format([T, N])",
    "'%s %s'.format([N])",
    "[int('N'), int(N.5), int(T.size()), int(@)]",
    "uint('N')",
    "string(double('N.25')) + string(N) + string(N < N)",
    "bool('N')",
    "[string(@ + D), string(@ - D), string(@ - @), string(D + D), string(D - D), string(timestamp(N))]",
    "[@ < @, @ >= @, @ == @, D <= D, D > D, D != D, @ == D, @ in [@, @], [D] + [D] == [D, D]]",
    "[size([@, @]), [D, D][1].getSeconds(), D.getHours(), D.getMinutes(), D.getMilliseconds()]",
    "[@.getFullYear(Z), @.getMonth(Z), @.getDate(Z), @.getDayOfMonth(Z), @.getDayOfWeek(Z)]",
    "[@.getDayOfYear(Z), @.getHours(Z), @.getMinutes(Z), @.getSeconds(), @.getMilliseconds()]",
];

fn call() -> impl Strategy<Value = String> {
    let pieces = |form: &str| {
        let after = form.chars().skip(1).chain([' ']);
        let piece = |(letter, next): (char, char)| match letter {
            _ if next.is_alphabetic() => Just(letter.to_string()).boxed(),
            'T' => "'[aéB ]{0,4}'".boxed(),
            'N' => "-1|[0-3]".boxed(),
            '@' => {
                r"timestamp\('202[34]-(01-01|02-28|07-15|12-31)T(00|23):30:05(\.25)?(Z|\+09:00)'\)"
                    .boxed()
            }
            'D' => r"duration\('-?(36h|1h30m|1\.5h|90s|250ms)'\)".boxed(),
            'Z' => r"'(UTC|Asia/Tokyo|America/New_York|\+05:30|-03:30)'".boxed(),
            _ => Just(letter.to_string()).boxed(),
        };
        form.chars().zip(after).map(piece).collect::<Vec<_>>()
    };
    prop::sample::select(FORMS).prop_flat_map(pieces).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded(1_500))]

    #[test]
    fn the_functions_are_those_of_the_cel_crate(source in call()) {
        static LIBRARY: LazyLock<Arc<cel::Env>> = LazyLock::new(|| {
            let mut env = cel::Env::stdlib();
            env.add_extension(cel::extensions::strings).unwrap();
            env.into()
        });
        let tree = LIBRARY.parser().parse(&source).unwrap();
        let theirs = cel::Context::with_env(LIBRARY.clone()).resolve(&tree);
        let ours = Expr::parse(&source).unwrap().eval(&[]);
        prop_assert_eq!(ours.ok().map(|it| it.to_json()), theirs.as_ref().ok().map(plain));
    }
}

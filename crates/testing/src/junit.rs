//! The report as JUnit XML, which CI services read.

use crate::CaseReport;

pub fn junit(reports: &[CaseReport]) -> String {
    let suites = reports.chunk_by(|a, b| (&a.workflow, &a.file) == (&b.workflow, &b.file));
    let suites: String = suites.map(suite).collect();
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"sekisho\" {}>\n{suites}</testsuites>\n",
        totals(reports)
    )
}

fn suite(reports: &[CaseReport]) -> String {
    let name = reports.first().map(|first| escaped(first.file.as_ref().unwrap_or(&first.workflow)));
    let (name, cases) = (name.unwrap_or_default(), reports.iter().map(case).collect::<String>());
    format!("  <testsuite name=\"{name}\" {}>\n{cases}  </testsuite>\n", totals(reports))
}

fn totals(reports: &[CaseReport]) -> String {
    let failures = reports.iter().filter(|report| !report.passed).count();
    let seconds: f64 = reports.iter().map(|report| report.seconds).sum();
    format!(r#"tests="{}" failures="{failures}" errors="0" time="{seconds:.3}""#, reports.len())
}

fn case(report: &CaseReport) -> String {
    let failure = report.failures.first().map(|first| {
        let message = escaped(first.lines().next().unwrap_or_default());
        let all = escaped(&report.failures.join("\n\n"));
        format!("      <failure message=\"{message}\">{all}</failure>\n")
    });
    format!(
        "    <testcase name=\"{}\" classname=\"{}\" time=\"{:.3}\">\n{}      <system-out>{}</system-out>\n    </testcase>\n",
        escaped(&report.name),
        escaped(&report.workflow),
        report.seconds,
        failure.unwrap_or_default(),
        escaped(&report.proof().join("\n")),
    )
}

fn escaped(text: &str) -> String {
    let escape = |character: char| match character {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '"' => "&quot;".to_owned(),
        '\n' | '\t' => character.to_string(),
        // XML 1.0 has no way to write these.
        '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => character.escape_default().to_string(),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

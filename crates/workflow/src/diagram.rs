//! A plan as a picture. Job names hold only letters, digits, `_` and `-`, so none needs escaping.

use crate::{Job, JobIndex, Kind, Plan};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKind {
    Needs,
    /// Also met by a job that was skipped.
    After,
    Fallback,
    SendBack,
    Calls,
}

/// Points the way that work flows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: JobIndex,
    pub to: JobIndex,
    pub kind: EdgeKind,
}

impl EdgeKind {
    fn label(self) -> Option<&'static str> {
        match self {
            Self::Needs => None,
            Self::After => Some("after"),
            Self::Fallback => Some("fallback"),
            Self::SendBack => Some("send back"),
            Self::Calls => Some("calls"),
        }
    }
}

impl Plan {
    pub fn edges(&self) -> Vec<Edge> {
        let mut edges = Vec::new();
        for (index, job) in self.jobs.iter().enumerate() {
            edges.extend(job.needs.iter().map(|need| {
                let kind = if need.accepts_skipped { EdgeKind::After } else { EdgeKind::Needs };
                Edge { from: need.job, to: index, kind }
            }));
            let fallbacks = job.on_refusal.fallbacks().map(|to| (to, EdgeKind::Fallback));
            let loops = job.send_back.iter().map(|back| (back.to, EdgeKind::SendBack));
            let calls = job.delegates.iter().map(|delegate| (delegate.job, EdgeKind::Calls));
            edges.extend(fallbacks.chain(loops).chain(calls).map(|(to, kind)| Edge {
                from: index,
                to,
                kind,
            }));
        }
        edges
    }

    pub fn to_mermaid(&self) -> String {
        format!("flowchart TD\n{}", self.mermaid_lines("j", "    "))
    }

    /// Nodes go by number after `prefix`, since a job may be called `end`.
    fn mermaid_lines(&self, prefix: &str, indent: &str) -> String {
        let nodes = self.jobs.iter().enumerate().map(|(index, job)| {
            let (open, close) = match &job.kind {
                Kind::Run(_) => ("[", "]"),
                Kind::Agent(_) => ("([", "])"),
                Kind::Ask(_) => ("{{", "}}"),
                Kind::Workflow(inner) => {
                    let lines =
                        inner.mermaid_lines(&format!("{prefix}{index}_"), &format!("{indent}    "));
                    let title = caption(job, ": ");
                    return format!(
                        "{indent}subgraph {prefix}{index} [\"{title}\"]\n{lines}{indent}end\n"
                    );
                }
            };
            format!("{indent}{prefix}{index}{open}\"{}\"{close}\n", caption(job, "<br>"))
        });
        let edges = self.edges().into_iter().map(|Edge { from, to, kind }| match kind.label() {
            Some(label) => format!("{indent}{prefix}{from} -.->|{label}| {prefix}{to}\n"),
            None => format!("{indent}{prefix}{from} --> {prefix}{to}\n"),
        });
        nodes.chain(edges).collect()
    }

    pub fn to_dot(&self) -> String {
        format!("digraph {{\n{}}}\n", self.dot_lines("", "    "))
    }

    /// Nodes go by their paths. No edge can end at a cluster, so a `workflow` job is a node in its own.
    fn dot_lines(&self, prefix: &str, indent: &str) -> String {
        let nodes = self.jobs.iter().map(|job| {
            let shape = match job.kind {
                Kind::Run(_) => "box",
                Kind::Agent(_) => "ellipse",
                Kind::Ask(_) => "hexagon",
                Kind::Workflow(_) => "box3d",
            };
            let (path, label) = (format!("{prefix}{}", job.name), caption(job, "\\n"));
            let node = format!("{indent}\"{path}\" [shape={shape}, label=\"{label}\"];\n");
            let Kind::Workflow(inner) = &job.kind else { return node };
            let lines = inner.dot_lines(&format!("{path}/"), &format!("{indent}    "));
            format!("{indent}subgraph \"cluster {path}\" {{\n    {node}{lines}{indent}}}\n")
        });
        let edges = self.edges().into_iter().map(|Edge { from, to, kind }| {
            let style = kind.label().map(|label| format!(" [style=dashed, label=\"{label}\"]"));
            let (from, to) = (&self.jobs[from].name, &self.jobs[to].name);
            format!(
                "{indent}\"{prefix}{from}\" -> \"{prefix}{to}\"{};\n",
                style.unwrap_or_default()
            )
        });
        nodes.chain(edges).collect()
    }
}

fn caption(job: &Job, line_break: &str) -> String {
    let traits = [
        (true, job.kind.name()),
        (job.each.is_some(), "each"),
        (job.condition.is_some(), "if"),
        (job.on_demand.is_some(), "on demand"),
        (job.irreversible, "irreversible"),
    ];
    let traits: Vec<_> = traits.into_iter().filter_map(|(has, name)| has.then_some(name)).collect();
    format!("{}{line_break}{}", job.name, traits.join(", "))
}

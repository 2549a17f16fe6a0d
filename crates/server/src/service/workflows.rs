//! The workflows that are served. Each use reads the files afresh, as `sekisho run` does.

use std::path::{Path, PathBuf};

use sekisho_runner::Workflow;
use sekisho_workflow::Plan;

use super::{Service, blocking};
use crate::{Code, Result};

/// A workflow that was sound when the server started, under the name that it had then.
#[derive(Clone)]
pub(super) struct Offer {
    pub(super) name: String,
    pub(super) file: PathBuf,
}

/// A served workflow as its files now stand.
pub(crate) struct Served {
    pub name: String,
    /// Absolute.
    pub file: PathBuf,
    /// Or what is wrong, if an edit has broken it.
    pub plan: Result<Plan>,
}

impl Offer {
    pub(super) fn all(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut offers = Vec::<Self>::new();
        for path in paths {
            let workflow = Workflow::read(path, None)?;
            let name = plan_of(&workflow)?.name.clone();
            let file = workflow.folder.join(&workflow.entry);
            match offers.iter().find(|offer| offer.name == name) {
                None => offers.push(Self { name, file }),
                Some(same) if same.file == file => {}
                Some(other) => {
                    let (one, other) = (file.display(), other.file.display());
                    return Err(Code::Invalid.because(format!(
                        "{other} and {one} are both named `{name}`: give each a `name` of its own"
                    )));
                }
            }
        }
        Ok(offers)
    }

    /// It has a plan, and that plan has this name.
    pub(super) fn read(&self) -> Result<Workflow> {
        let workflow = Workflow::read(&self.file, None)?;
        let name = &plan_of(&workflow)?.name;
        if *name != self.name {
            return Err(Code::Invalid.because(format!(
                "`{}` is now named `{name}`: restart the server to serve it as that",
                self.name
            )));
        }
        Ok(workflow)
    }

    fn served(self) -> Served {
        let plan = self.read().and_then(|workflow| {
            let mistakes = Code::Invalid.because("the workflow has mistakes");
            workflow.loaded.plan.ok_or(mistakes)
        });
        Served { name: self.name, file: self.file, plan }
    }
}

pub(super) fn plan_of(workflow: &Workflow) -> Result<&Plan> {
    workflow.loaded.plan.as_ref().ok_or_else(|| {
        let problems = workflow.loaded.render(&workflow.shown_folder, false);
        Code::Invalid.because(format!("the workflow has mistakes\n{}", problems.trim_end()))
    })
}

impl Service {
    /// In the order in which they were given.
    pub(crate) async fn workflows(&self) -> Result<Vec<Served>> {
        let offers = self.0.offers.clone();
        blocking(move || Ok(offers.into_iter().map(Offer::served).collect())).await
    }

    pub(crate) async fn workflow(&self, name: &str) -> Result<Served> {
        let offer = self.offer(name)?.clone();
        blocking(move || Ok(offer.served())).await
    }

    pub(crate) fn workflow_names(&self) -> impl Iterator<Item = &str> {
        self.0.offers.iter().map(|offer| &*offer.name)
    }

    pub(crate) fn file_of(&self, name: &str) -> Result<&Path> {
        Ok(&self.offer(name)?.file)
    }

    pub(super) fn offer(&self, name: &str) -> Result<&Offer> {
        let offers = &self.0.offers;
        offers.iter().find(|offer| offer.name == name).ok_or_else(|| {
            let names: Vec<_> = offers.iter().map(|offer| format!("`{}`", offer.name)).collect();
            let names = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            Code::NotFound.because(format!(
                "`{name}` is not served: name its file when you start the server, which has {names}"
            ))
        })
    }
}

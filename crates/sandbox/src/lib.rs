//! Confined processes.
//!
//! A [`Sandbox`] starts one small *launcher* process. For each [`Cell`], the launcher forks a
//! *warden*, which sets the confinement up and then runs commands in it as the Runner asks. Each of
//! them ends all that is under it when its channel to the Runner closes, for whatever reason.
//!
//! `view` decides which files a cell sees, and `launcher` enforces that.

mod cell;
mod error;
mod executable;
mod folder;
mod inputs;
mod launcher;
mod policy;
mod sandbox;
mod sys;
mod tree;
mod view;
mod wire;

pub use crate::{
    cell::{Cell, Command, Exit},
    error::Error,
    folder::{Folder, Place},
    inputs::Inputs,
    launcher::{LAUNCHER_ARGUMENT, launcher_main, reduced_confines_signals},
    policy::{Level, Limit, Limits, Policy},
    sandbox::{Options, Sandbox},
    sys::set_variable_while_alone,
    tree::remove_tree,
};

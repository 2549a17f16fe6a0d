//! Agent command-line programs, described as data.

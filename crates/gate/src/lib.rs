//! The proxy that measures every model send against its budget.

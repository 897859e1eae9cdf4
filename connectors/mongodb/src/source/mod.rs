//! Captures MongoDB: a parallel copy, then the change stream, with re-reads beside it.
//!
//! One capture serves two dialects. Each reads its own options into [`Settings`], and gives changes
//! its own raw form.

pub mod settings;

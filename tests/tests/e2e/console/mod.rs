//! The console in a browser, and the routes that were made for it.

mod browser;
mod dead_letters;
mod routes;

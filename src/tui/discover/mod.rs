//! The Requests screen.

use super::view::View;

pub static VIEW: View = View { name: "Requests", ..View::BLANK };

#[derive(Default)]
pub struct State {}

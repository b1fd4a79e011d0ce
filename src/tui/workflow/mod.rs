//! The Workflow screen.

use super::view::View;

pub static VIEW: View = View { name: "Workflow", ..View::BLANK };

#[derive(Default)]
pub struct State {}

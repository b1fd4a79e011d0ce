//! The Select screen.

use super::view::View;

pub static VIEW: View = View { name: "Select", ..View::BLANK };

#[derive(Default)]
pub struct State {}

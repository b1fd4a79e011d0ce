//! The Jobs screen.

use anyhow::Result;

use super::app::App;
use super::view::View;

pub static VIEW: View = View { name: "Jobs", ..View::BLANK };

#[derive(Default)]
pub struct State {}

pub fn open(app: &mut App) -> Result<()> {
    app.show(&VIEW)
}

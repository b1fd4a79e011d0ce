//! The notice for the users whose jobs a drain touches.

use anyhow::{Result, bail, ensure};

use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::ops::job::notice::{self, Drains};
use crate::tui::app::{App, Effect};
use crate::tui::dialog;

pub const HELP: &str = "copy a notice for the users whose jobs the drain touches";

/// Shows the notice, and copies it.
pub fn show(app: &mut App, drains: Drains) -> Result<()> {
    ensure!(!drains.is_empty(), "nothing is drained here, so there is nobody to tell");
    app.start(
        "writing the notice",
        |cluster, _| async move {
            let notices = notice::notices(&cluster, &drains).await?;
            ensure!(!notices.is_empty(), "no job runs on {}, or waits for it", fold(drains.keys()));
            Ok(notices)
        },
        |app, notices| {
            let (text, users) = (notice::joined(&notices), count(notices.len(), "user"));
            app.effects.push(Effect::Copy(text.clone()));
            // A question that is open must not be pushed aside.
            if app.dialog.is_none() {
                dialog::read(app, &format!("Notice for {users}: copied, and not sent"), text);
            }
            // A line that could not be read may be a job whose user should have been told.
            app.cluster.slurm.warning().map_or(Ok(()), |warning| bail!(warning))
        },
    );
    Ok(())
}

/// For nodes that are drained already.
pub fn for_chosen(app: &mut App) -> Result<()> {
    let drains = app.chosen()?.into_iter().map(|node| (node, None)).collect();
    show(app, drains)
}

//! Masking the secrets that version 1 stored as they were.

use rusqlite::{Connection, params};
use rustc_hash::FxHashMap;

use super::facts::Packed;
use crate::model::Text;
use crate::probe::facts::Masker;

/// A live reading is masked the same way, so the next one shows no change.
pub(super) fn scrub(db: &Connection, masker: &Masker) -> rusqlite::Result<()> {
    let mut names = db.prepare("SELECT id, name FROM names")?;
    let names: FxHashMap<i64, Text> =
        names.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let masked = |key: i64, value: &Text| -> Text {
        masker.value(names.get(&key).map_or("", |name| name), value).into()
    };

    let mut changes = db.prepare("SELECT id, key, old, new FROM changes")?;
    for row in changes.query_map([], |row| row.try_into())? {
        let (id, key, old, new): (i64, i64, Option<Text>, Option<Text>) = row?;
        let [clean_old, clean_new] = [&old, &new].map(|it| it.as_ref().map(|it| masked(key, it)));
        if (&clean_old, &clean_new) != (&old, &new) {
            let mut update =
                db.prepare_cached("UPDATE changes SET old = ?, new = ? WHERE id = ?")?;
            update.execute(params![clean_old, clean_new, id])?;
        }
    }

    let mut facts = db.prepare("SELECT node, facts FROM facts")?;
    for row in facts.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, Packed>(1)?)))? {
        let (node, mut packed) = row?;
        packed.values.iter_mut().for_each(|(key, value)| *value = masked(*key, value));
        for (name, why) in &mut packed.unread {
            (*name, *why) = (masker.key(name).into(), masker.text(why).into());
        }
        db.execute("UPDATE facts SET facts = ? WHERE node = ?", params![packed, node])?;
    }

    for (id, name) in names.iter().filter(|(_, name)| masker.key(name) != ***name) {
        db.execute("UPDATE names SET name = ? WHERE id = ?", params![masker.key(name), id])?;
    }
    Ok(())
}

//! Facts after a wrong clock.
//!
//! When a node's last reading lies in the future, one of two clocks is wrong, and nothing tells
//! which. So its later times are moved back to the present, and what they claimed is kept. If the
//! clock then leaps forward again, it was ours that was wrong, and the claims are put back.

use super::History;

/// The tables with a time that may be moved, and its column.
const TIMES: [(&str, &str); 2] = [("changes", "time"), ("facts", "since")];

impl History {
    pub(super) fn move_back(&self, node: i64, to: i64) -> rusqlite::Result<()> {
        for (table, time) in TIMES {
            let update = format!(
                "UPDATE {table} SET claimed = ifnull(claimed, {time}), {time} = ?2
                 WHERE node = ?1 AND {time} > ?2"
            );
            self.db.prepare_cached(&update)?.execute([node, to])?;
        }
        Ok(())
    }

    /// For a reading at `to` that follows one at `from`. Time that passes by itself also reaches a
    /// claim in the end, but in small steps.
    pub(super) fn put_back(&self, node: i64, from: i64, to: i64) -> rusqlite::Result<()> {
        let mut restored = 0;
        for (table, time) in TIMES {
            let update = format!(
                "UPDATE {table} SET {time} = claimed, claimed = NULL
                 WHERE node = ?1 AND claimed <= ?3 AND 2 * (?3 - ?2) > claimed - {time}"
            );
            restored += self.db.prepare_cached(&update)?.execute([node, from, to])?;
        }
        if restored > 0 {
            // What changed while the clock was behind is only known to have changed by now.
            self.db.execute(
                "UPDATE changes SET time = ?2, after = NULL WHERE node = ?1 AND id IN (
                    SELECT id FROM (SELECT id, time, max(time) OVER (ORDER BY id) AS reached
                                    FROM changes WHERE node = ?1)
                    WHERE time < max(reached, (SELECT since FROM facts WHERE node = ?1)))",
                [node, to],
            )?;
        }
        Ok(())
    }
}

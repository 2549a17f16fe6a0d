//! What jobs printed, where every node can read it.

use sekisho_protocol::MessageId;

use super::{Cluster, Lease, Result, firsts};

/// Pieces of one log must follow each other without a gap.
pub struct LogPiece {
    pub attempt: MessageId,
    pub offset: u64,
    pub bytes: Vec<u8>,
}

impl Lease {
    /// Like a write to a file, it waits for no sync.
    pub fn add_to_logs(&self, pieces: &[LogPiece]) -> Result<()> {
        fn column<'a, T>(pieces: &'a [LogPiece], of: impl Fn(&'a LogPiece) -> T) -> Vec<T> {
            pieces.iter().map(of).collect()
        }
        let sql = "WITH unsynced AS (SELECT set_config('synchronous_commit', 'off', true))
                   INSERT INTO logs SELECT piece.*
                   FROM unsynced, unnest($1::text[], $2::bigint[], $3::bigint[], $4::bytea[]) piece
                   ON CONFLICT DO NOTHING";
        let runs = column(pieces, |piece| piece.attempt.run.to_string());
        let seqs = column(pieces, |piece| piece.attempt.seq.cast_signed());
        let offsets = column(pieces, |piece| piece.offset.cast_signed());
        self.rows(sql, &[&runs, &seqs, &offsets, &column(pieces, |piece| &piece.bytes)]).map(drop)
    }
}

impl Cluster {
    pub fn log_size(&self, attempt: MessageId) -> Result<u64> {
        let rows = self.database.rows(
            "SELECT start + length(bytes) FROM logs WHERE run = $1 AND seq = $2
             ORDER BY start DESC LIMIT 1",
            &[&attempt.run.to_string(), &attempt.seq.cast_signed()],
        )?;
        Ok(firsts(&rows).pop().map_or(0, i64::cast_unsigned))
    }

    pub fn read_log(&self, attempt: MessageId, offset: u64, limit: u64) -> Result<Vec<u8>> {
        let [from, to] =
            [offset, offset.saturating_add(limit)].map(|at| i64::try_from(at).unwrap_or(i64::MAX));
        let rows = self.database.rows(
            "SELECT substring(bytes FOR least($4 - start, length(bytes))::int), greatest($3 - start, 0)
             FROM logs WHERE run = $1 AND seq = $2 AND start < $4 AND start + length(bytes) > $3
             ORDER BY start",
            &[&attempt.run.to_string(), &attempt.seq.cast_signed(), &from, &to],
        )?;
        let wanted = rows.iter().filter_map(|row| {
            row.get::<_, &[u8]>(0).get(usize::try_from(row.get::<_, i64>(1)).ok()?..)
        });
        Ok(wanted.collect::<Vec<_>>().concat())
    }
}

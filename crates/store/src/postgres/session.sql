-- A message is on disk before anything acts on it, whatever the server's own default.
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off';
SET default_transaction_isolation = 'read committed';

-- A queue is nearly empty when a plan is made, and full of dead rows when that plan is used.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET jit = off;

-- Frees the row locks of a client that vanishes in the middle of a statement.
SET tcp_user_timeout = '30s';
SET tcp_keepalives_idle = '15s';
SET tcp_keepalives_interval = '5s';
SET idle_in_transaction_session_timeout = '30s';

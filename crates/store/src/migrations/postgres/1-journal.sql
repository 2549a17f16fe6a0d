-- Otherwise a run would get stuck at the first character that the database cannot hold.
DO $$
BEGIN
    IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
        RAISE 'its encoding is %: name a database that was created with ENCODING UTF8',
            current_setting('server_encoding');
    END IF;
END $$;

CREATE TABLE runs (
    number      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id          text COLLATE "C" NOT NULL UNIQUE,
    workflow    text NOT NULL,
    key         text,
    epoch       bigint NOT NULL DEFAULT 1,
    length      bigint NOT NULL DEFAULT 0,
    last_token  bigint,
    summary     text NOT NULL DEFAULT '',
    -- The version of the workers that take it up when it has no owner.
    open_to     text,
    is_detached boolean NOT NULL DEFAULT false,
    UNIQUE (workflow, key)
) WITH (fillfactor = 70);
CREATE INDEX ON runs (number) WHERE open_to IS NOT NULL;

CREATE TABLE messages (
    run  bigint NOT NULL,
    seq  bigint NOT NULL,
    line text NOT NULL,
    PRIMARY KEY (run, seq)
);

CREATE TABLE letters (
    number bigint GENERATED ALWAYS AS IDENTITY,
    run    text NOT NULL,
    topic  text NOT NULL,
    letter text NOT NULL,
    token  bigint NOT NULL,
    PRIMARY KEY (run, topic)
);

CREATE TABLE records (
    key   text COLLATE "C" PRIMARY KEY,
    value text NOT NULL
);

CREATE TABLE logs (
    run   text NOT NULL,
    seq   bigint NOT NULL,
    start bigint NOT NULL,
    bytes bytea NOT NULL,
    PRIMARY KEY (run, seq, start)
);

CREATE FUNCTION wake(topic text) RETURNS void LANGUAGE sql
RETURN pg_notify(current_schema(), topic);

-- False unless the owner is the latest, its lease holds, and its messages are the run's next.
CREATE FUNCTION append(
    the_run text, the_epoch bigint, new_workflow text, new_key text, token bigint,
    first_seq bigint, lines text[], record_keys text[], record_values text[], new_summary text,
    the_node bigint, the_dispatch jsonb, orders text[]
) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    run_number bigint;
BEGIN
    IF the_node IS NOT NULL AND NOT pin(the_node) THEN
        RETURN false;
    END IF;
    IF new_workflow IS NOT NULL THEN
        INSERT INTO runs (id, workflow, key) VALUES (the_run, new_workflow, new_key)
        ON CONFLICT (id) DO NOTHING;
    END IF;
    UPDATE runs
    SET length = length + cardinality(lines), last_token = token,
        summary = coalesce(new_summary, summary)
    WHERE id = the_run AND epoch = the_epoch AND length = first_seq - 1
      AND last_token IS DISTINCT FROM token
    RETURNING number INTO run_number;
    IF NOT FOUND THEN
        -- An earlier try at this very append may have been committed.
        RETURN EXISTS (SELECT FROM runs WHERE id = the_run AND last_token = token);
    END IF;

    INSERT INTO messages
    SELECT run_number, first_seq + place - 1, line FROM unnest(lines) WITH ORDINALITY l (line, place);
    FOR place IN 1 .. cardinality(record_keys) LOOP
        IF record_values[place] IS NULL THEN
            DELETE FROM records WHERE key = record_keys[place];
        ELSE
            INSERT INTO records VALUES (record_keys[place], record_values[place])
            ON CONFLICT (key) DO UPDATE SET value = excluded.value;
        END IF;
    END LOOP;
    IF the_dispatch IS NOT NULL THEN
        PERFORM dispatch(the_run, the_dispatch, orders);
    END IF;
    RETURN true;
END $$;

CREATE FUNCTION post(the_run text, the_topic text, the_letter text, the_token bigint)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    -- Letters are read by position, so they must be committed in the order of their numbers.
    PERFORM pg_advisory_xact_lock(hashtext(current_schema()), hashtext(the_run));
    INSERT INTO letters (run, topic, letter, token)
    VALUES (the_run, the_topic, the_letter, the_token) ON CONFLICT DO NOTHING;
    PERFORM wake('letters ' || the_run);
    RETURN (SELECT token = the_token FROM letters WHERE run = the_run AND topic = the_topic);
END $$;

CREATE FUNCTION remove_run(the_run text, remnant text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM messages WHERE run = (SELECT number FROM runs WHERE id = the_run);
    DELETE FROM letters WHERE run = the_run;
    DELETE FROM logs WHERE run = the_run;
    DELETE FROM runs WHERE id = the_run AND remnant IS NULL;
    UPDATE runs SET summary = remnant WHERE id = the_run;
END $$;

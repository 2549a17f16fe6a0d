-- A row is a lease. Only a worker's has more than its end.
CREATE TABLE nodes (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    expires timestamptz NOT NULL,
    name    text,
    version text,
    labels  text[],
    slots   bigint
);

-- Each is with a node, a task or a run. The owner of a run is whoever has `run/<id>`.
CREATE TABLE locks (
    name text PRIMARY KEY,
    id   bigint NOT NULL UNIQUE,
    node bigint REFERENCES nodes ON DELETE CASCADE,
    task text,
    run  text,
    CHECK (num_nonnulls(node, task, run) = 1)
);
CREATE INDEX ON locks (task) WHERE task IS NOT NULL;

CREATE FUNCTION is_alive(the_node bigint) RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM nodes WHERE id = the_node AND expires > clock_timestamp());

-- If it is alive, nothing is taken from it before this transaction ends.
CREATE FUNCTION pin(the_node bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM nodes WHERE id = the_node AND expires > clock_timestamp() FOR KEY SHARE;
    RETURN FOUND;
END $$;

CREATE FUNCTION is_owned(the_run text) RETURNS boolean LANGUAGE sql
RETURN EXISTS (SELECT FROM locks WHERE name = 'run/' || the_run AND is_alive(node));

CREATE FUNCTION is_attended(the_run text) RETURNS boolean LANGUAGE sql
RETURN is_owned(the_run) OR EXISTS (
    SELECT FROM runs WHERE id = the_run AND open_to IS NOT NULL
    AND (is_detached OR EXISTS (SELECT FROM nodes WHERE version = open_to AND is_alive(nodes.id)))
);

-- Takes away what expired nodes hold. Any node may do it.
CREATE FUNCTION reap() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    dead bigint;
BEGIN
    FOR dead IN SELECT id FROM nodes WHERE expires <= clock_timestamp() FOR UPDATE SKIP LOCKED LOOP
        PERFORM end_tasks(array(SELECT id FROM tasks WHERE node = dead), dead, 'lost');
        DELETE FROM nodes WHERE id = dead;
        PERFORM wake('unowned');
    END LOOP;
END $$;

CREATE FUNCTION renew(the_node bigint, seconds float8) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM reap();
    UPDATE nodes SET expires = clock_timestamp() + make_interval(secs => seconds)
    WHERE id = the_node AND expires > clock_timestamp();
    RETURN FOUND;
END $$;

CREATE FUNCTION resign(the_node bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE nodes SET expires = '-infinity' WHERE id = the_node;
    PERFORM reap();
END $$;

CREATE FUNCTION try_lock(the_name text, the_id bigint, the_node bigint, for_run text)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM reap();
    -- A run that nobody attends to keeps no other waiting.
    DELETE FROM locks WHERE name = the_name AND run IS NOT NULL
    AND (run = for_run OR NOT is_attended(run));
    INSERT INTO locks (name, id, node) SELECT the_name, the_id, the_node WHERE is_alive(the_node)
    ON CONFLICT DO NOTHING;
    RETURN EXISTS (SELECT FROM locks WHERE id = the_id);
END $$;

CREATE FUNCTION unlock(the_id bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    freed text;
BEGIN
    DELETE FROM locks WHERE id = the_id AND node IS NOT NULL RETURNING name INTO freed;
    IF starts_with(freed, 'run/') THEN
        PERFORM wake('unowned') FROM runs WHERE id = substr(freed, 5) AND open_to IS NOT NULL;
    END IF;
END $$;

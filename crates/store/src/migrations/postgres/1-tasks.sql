-- A task is queued, then with a node, then over; it goes when its run's owner has recorded that.
CREATE TABLE tasks (
    id         text PRIMARY KEY,
    number     bigint GENERATED ALWAYS AS IDENTITY,
    run        text NOT NULL,
    version    text NOT NULL,
    labels     text[] NOT NULL,
    is_call    boolean NOT NULL,
    body       text NOT NULL,
    node       bigint REFERENCES nodes,
    -- The number of its worker's latest report.
    heard      bigint NOT NULL DEFAULT 0,
    is_to_stop boolean NOT NULL DEFAULT false,
    is_over    boolean NOT NULL DEFAULT false
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
CREATE INDEX ON tasks (is_call, number) WHERE node IS NULL AND NOT is_over;
CREATE INDEX ON tasks (node) WHERE node IS NOT NULL;
CREATE INDEX ON tasks (run);

-- One that asks something stays until it is answered, so that a new owner finds it.
CREATE TABLE reports (
    id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run    text NOT NULL,
    task   text NOT NULL,
    number bigint,
    kind   text NOT NULL,
    body   text,
    answer text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
CREATE INDEX ON reports (run, id) WHERE answer IS NULL;
CREATE INDEX ON reports (task, number);

CREATE FUNCTION texts(list jsonb) RETURNS text[] LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN array(SELECT jsonb_array_elements_text(list));
END $$;

-- Reports on behalf of those that are with this node or, given null, are still queued.
CREATE FUNCTION end_tasks(ids text[], the_node bigint, the_kind text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ended record;
BEGIN
    FOR ended IN
        UPDATE tasks SET is_over = true, node = NULL
        WHERE id = ANY(ids) AND node IS NOT DISTINCT FROM the_node AND NOT is_over RETURNING run, id
    LOOP
        INSERT INTO reports (run, task, kind) VALUES (ended.run, ended.id, the_kind);
        PERFORM wake('reports ' || ended.run);
    END LOOP;
END $$;

CREATE FUNCTION close_tasks(ids text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    the_node bigint;
BEGIN
    FOR the_node IN DELETE FROM tasks WHERE id = ANY(ids) RETURNING node LOOP
        CONTINUE WHEN the_node IS NULL;
        PERFORM wake('node ' || the_node);
    END LOOP;
    DELETE FROM reports WHERE task = ANY(ids);
    DELETE FROM locks WHERE task = ANY(ids);
END $$;

CREATE FUNCTION take_over(the_run text, the_node bigint, the_version text)
RETURNS TABLE (new_epoch bigint, open_tasks text[]) LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pin(the_node) THEN
        RETURN;
    END IF;
    PERFORM end_tasks(
        array(SELECT id FROM tasks WHERE run = the_run AND version <> the_version), NULL, 'returned'
    );
    RETURN QUERY UPDATE runs SET epoch = epoch + 1 WHERE id = the_run
    RETURNING epoch, array(SELECT tasks.id FROM tasks WHERE run = the_run);
END $$;

-- The owner's side: a `Dispatch`.
CREATE FUNCTION dispatch(the_run text, asked jsonb, orders text[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    standing jsonb = asked -> 'standing';
    entry jsonb;
    the_order text;
BEGIN
    IF standing ->> 'is' = 'open' THEN
        UPDATE runs SET open_to = standing ->> 'version', is_detached = (standing -> 'detached')::boolean
        WHERE id = the_run;
        UPDATE locks SET node = NULL, run = the_run WHERE id = (standing ->> 'lock')::bigint;
    END IF;

    IF asked -> 'close' <> '[]' THEN
        PERFORM close_tasks(texts(asked -> 'close'));
    END IF;
    IF asked -> 'consume' <> '[]' THEN
        DELETE FROM reports WHERE id = ANY(texts(asked -> 'consume')::bigint[]);
    END IF;
    FOR entry IN SELECT jsonb_array_elements(asked -> 'answer') LOOP
        UPDATE reports SET answer = entry ->> 1, body = NULL WHERE id = (entry -> 0)::bigint;
        PERFORM wake('node ' || node) FROM tasks
        WHERE id = (SELECT task FROM reports WHERE id = (entry -> 0)::bigint) AND node IS NOT NULL;
    END LOOP;

    FOR entry, the_order IN SELECT jsonb_array_elements(asked -> 'queue'), unnest(orders) LOOP
        INSERT INTO tasks (id, run, version, labels, is_call, body)
        SELECT entry ->> 'task', the_run, open_to, texts(entry -> 'labels'),
               (entry -> 'is_call')::boolean, the_order
        FROM runs WHERE id = the_run;
        IF entry -> 'locks' <> '[]' THEN
            UPDATE locks SET node = NULL, task = entry ->> 'task'
            WHERE id = ANY(texts(entry -> 'locks')::bigint[]);
        END IF;
        PERFORM wake('queue');
    END LOOP;

    IF asked -> 'recall' <> '[]' THEN
        PERFORM end_tasks(texts(asked -> 'recall'), NULL, 'returned');
    END IF;
    IF asked -> 'stop' <> '[]' THEN
        UPDATE tasks SET is_to_stop = true WHERE id = ANY(texts(asked -> 'stop'));
        PERFORM end_tasks(texts(asked -> 'stop'), NULL, 'withdrawn');
        PERFORM wake('node ' || node) FROM tasks
        WHERE id = ANY(texts(asked -> 'stop')) AND node IS NOT NULL;
    END IF;

    IF standing ->> 'is' = 'closed' THEN
        UPDATE runs SET open_to = NULL WHERE id = the_run;
        PERFORM close_tasks(array(SELECT id FROM tasks WHERE run = the_run));
        DELETE FROM locks WHERE run = the_run;
    END IF;
END $$;

-- Returns how many it took.
CREATE FUNCTION claim(worker nodes, calls boolean, room bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    taken record;
    count bigint = 0;
BEGIN
    IF room <= 0 THEN
        RETURN 0;
    END IF;
    FOR taken IN
        SELECT id, run FROM tasks
        WHERE is_call = calls AND node IS NULL AND NOT is_over
          AND version = worker.version AND labels <@ worker.labels
        ORDER BY number LIMIT room FOR UPDATE SKIP LOCKED
    LOOP
        UPDATE tasks SET node = worker.id WHERE id = taken.id;
        -- It wakes nobody: the owner finds it with the next report, and saves a commit.
        INSERT INTO reports (run, task, kind, body) VALUES (taken.run, taken.id, 'taken', worker.name);
        count = count + 1;
    END LOOP;
    RETURN count;
END $$;

-- The worker's side: an `Exchange`.
CREATE FUNCTION exchange(the_node bigint, asked jsonb, bodies text[])
RETURNS TABLE (about text, news text, content text, question bigint) LANGUAGE plpgsql AS $$
DECLARE
    worker nodes;
    running text[] = texts(asked -> 'running');
    said record;
    the_run text;
    taken bigint;
BEGIN
    SELECT * INTO worker FROM nodes WHERE id = the_node AND expires > clock_timestamp();
    IF NOT FOUND THEN
        RETURN QUERY VALUES (NULL::text, 'expired', NULL::text, NULL::bigint);
        RETURN;
    END IF;

    FOR said IN
        SELECT * FROM ROWS FROM (
            jsonb_to_recordset(asked -> 'reports') AS (task text, number bigint, is_last boolean),
            unnest(bodies)
        ) AS report (task, number, is_last, text)
    LOOP
        -- The fence, which also lets a report that is sent again count once.
        UPDATE tasks
        SET heard = said.number, is_over = said.is_last, node = CASE WHEN NOT said.is_last THEN node END
        WHERE id = said.task AND node IS NOT DISTINCT FROM the_node AND heard < said.number
        RETURNING run INTO the_run;
        CONTINUE WHEN NOT FOUND;
        INSERT INTO reports (run, task, number, kind, body)
        VALUES (the_run, said.task, said.number, 'said', said.text);
        PERFORM wake('reports ' || the_run);
    END LOOP;

    -- What an earlier try took, and whose answer never arrived, counts as taken now.
    SELECT count(*) INTO taken FROM tasks WHERE node = the_node AND id <> ALL(running);
    taken = taken + claim(worker, true, (asked -> 'room_for_calls')::bigint - taken);
    PERFORM claim(worker, false, (asked -> 'room')::bigint - taken);

    RETURN QUERY
    WITH own AS MATERIALIZED (SELECT id, number, body, is_to_stop FROM tasks WHERE node = the_node)
    (SELECT id, 'order', body, NULL::bigint FROM own
     WHERE id <> ALL(running) ORDER BY number)
    UNION ALL SELECT id, 'stop', NULL, NULL FROM own WHERE is_to_stop
    UNION ALL SELECT id, 'gone', NULL, NULL FROM unnest(running) id
    WHERE id NOT IN (SELECT own.id FROM own);

    IF asked -> 'asked' <> '[]' THEN
        RETURN QUERY
        SELECT task, 'answer', answer, number
        FROM jsonb_array_elements(asked -> 'asked') pair
        JOIN reports ON task = pair ->> 0 AND number = (pair -> 1)::bigint
        WHERE answer IS NOT NULL;
    END IF;
END $$;

CREATE SCHEMA monitor;

CREATE TABLE monitor.format (version integer NOT NULL);

CREATE TABLE monitor.plants (
    name text PRIMARY KEY,
    shards integer NOT NULL,
    identity text NOT NULL  -- names its gateway's MQTT session
);

-- A part is what one writer owns: a shard, a gateway's own state, or the models.
CREATE TABLE monitor.parts (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    version bigint NOT NULL DEFAULT 0,
    sizes jsonb NOT NULL DEFAULT '{}',  -- bytes of records, by kind
    touched timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 20);

-- Keys are users' text: they may hold a NUL, and may be too long for an index.
CREATE TABLE monitor.records (
    part integer NOT NULL,
    kind text NOT NULL,
    key bytea NOT NULL,
    owner bytea NOT NULL,
    start float8 NOT NULL,
    finish float8 NOT NULL,
    written float8 NOT NULL,
    body bytea STORAGE EXTERNAL NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, toast.autovacuum_vacuum_scale_factor = 0.02);

-- Each query names the first column of one index alone, so no plan rests on statistics.
CREATE FUNCTION monitor.address(part integer, kind text, name bytea) RETURNS bytea
    IMMUTABLE RETURN sha256(int4send(part) || decode(kind, 'escape') || '\x00'::bytea || name);
CREATE UNIQUE INDEX ON monitor.records (monitor.address(part, kind, key));
CREATE INDEX ON monitor.records (monitor.address(part, kind, owner), finish);
CREATE INDEX ON monitor.records (part, kind, finish);
CREATE INDEX ON monitor.records (monitor.address(part, kind, ''), written);

-- Applies changes if the part is still at that version, and returns its sizes; otherwise NULL.
-- A NULL body deletes. One call is one statement, so a frozen caller is left holding no lock.
CREATE FUNCTION monitor.write(
    _part integer, _version bigint, kinds text[], keys bytea[], bodies bytea[], owners bytea[],
    starts float8[], finishes float8[], times float8[]
) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    totals jsonb;
    freed bigint;
    change record;
BEGIN
    SELECT sizes INTO totals FROM monitor.parts WHERE id = _part AND version = _version FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    FOR change IN
        SELECT * FROM unnest(kinds, keys, owners, starts, finishes, times, bodies)
        AS c (kind, key, owner, start, finish, written, body)
    LOOP
        DELETE FROM monitor.records
        WHERE monitor.address(part, kind, key) = monitor.address(_part, change.kind, change.key)
        RETURNING length(body) INTO freed;
        IF change.body IS NOT NULL THEN
            INSERT INTO monitor.records VALUES (
                _part, change.kind, change.key, change.owner,
                change.start, change.finish, change.written, change.body
            );
        END IF;
        totals[change.kind] := coalesce(totals[change.kind]::bigint, 0)
            + coalesce(length(change.body), 0) - coalesce(freed, 0);
    END LOOP;
    UPDATE monitor.parts SET version = version + 1, sizes = totals, touched = now()
    WHERE id = _part;
    RETURN totals;
END
$$;

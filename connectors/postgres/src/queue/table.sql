CREATE TABLE lockgate_queue (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    queue      text NOT NULL,
    key        bytea,
    payload    bytea,
    headers    json NOT NULL DEFAULT '{}' CHECK (json_typeof(headers) = 'object'),
    message_id text DEFAULT gen_random_uuid(),
    priority   smallint NOT NULL DEFAULT 0 CHECK (priority BETWEEN 0 AND 255),
    expires_at timestamptz,
    claimed_by bigint
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX ON lockgate_queue (queue, priority DESC, id);
COMMENT ON TABLE lockgate_queue IS 'Lockgate queue, format 1';

CREATE OR REPLACE FUNCTION lockgate_notify_queue() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM pg_catalog.pg_notify(TG_TABLE_NAME, ''); RETURN NULL; END $$;
CREATE TRIGGER wake AFTER INSERT ON lockgate_queue EXECUTE FUNCTION lockgate_notify_queue();
